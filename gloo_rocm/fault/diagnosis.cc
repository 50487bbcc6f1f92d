#include "gloo_rocm/fault/diagnosis.h"

#include <algorithm>
#include <utility>

#include "support/text.h"

namespace gloo_rocm {
namespace {

// A few of the awaited ranks are enough to compare a call with, and to name in a message.
constexpr std::size_t kMostProbed = 8;
constexpr std::size_t kMostDescribed = 4;

}  // namespace

Diagnosis::Diagnosis(EventLoop& loop, const RankMap& ranks, RankStatus own, std::optional<int> dead,
                     std::optional<CallTimeout> timeout, std::function<void()> on_done)
    : ranks_(ranks),
      own_(std::move(own)),
      dead_(dead),
      timeout_(std::move(timeout)),
      is_in_collective_(own_.is_in_call && (!timeout_ || timeout_->is_in_collective)),
      asked_{ranks.group().rank},
      rpc_(loop, {},
           query_rpc(
               ranks, WireWriter().put(Topic::status),
               [this](Rpc::Reply& reply) { return !(found_ = examine(reply)); }, std::move(on_done),
               Deadline::after(timers::kDiagnosis))) {
  std::vector<int> first = timeout_ ? timeout_->awaited : own_.awaited;
  if (!timeout_ && first.size() > kMostProbed) first.resize(kMostProbed);
  ask(first);
}

void Diagnosis::ask(const std::vector<int>& ranks) {
  for (const int rank : ranks) {
    if (asked_.insert(rank).second) rpc_.call(rank);
  }
}

std::optional<RemoteError> Diagnosis::examine(Rpc::Reply& reply) {
  const int rank = reply.rank;
  if (reply.outcome == RpcOutcome::silent) {
    findings_[Suspicion::absent][rank] = "does not answer, so it is stopped or cut off";
    return std::nullopt;
  }
  if (reply.outcome == RpcOutcome::refused || !reply.body.get<bool>()) {
    findings_[Suspicion::absent][rank] = "has left or is cut off";
    return std::nullopt;
  }
  const RankStatus theirs = RankStatus::read(reply.body, ranks_.group().size);
  if (std::optional<RemoteError> mismatch = find_disagreement(rank, theirs)) return mismatch;
  const bool is_late = is_in_collective_ && !theirs.has_entered(own_.calls.back().sequence);
  if (is_late && dead_ && cannot_have_finished(*dead_, rank)) return ranks_.loss_of(*dead_);

  const std::string last = theirs.calls.empty() ? "none" : describe(theirs.calls.back());
  const std::string doing = theirs.is_in_call ? "it is in " + last : "its last call was " + last;
  if (timeout_) ask(theirs.awaited);
  if (is_late && !theirs.is_in_call) {
    const std::string instead = theirs.awaited.empty() ? ""
                                                       : ", and has a message pending with " +
                                                             describe_ranks(theirs.awaited);
    findings_[instead.empty() ? Suspicion::absent : Suspicion::held_up][rank] =
        concat("has not entered it", instead, "; ", doing);
  } else if (theirs.awaited.empty()) {
    findings_[is_late ? Suspicion::absent : Suspicion::idle][rank] =
        "is waiting for no rank; " + doing;
  } else {
    findings_[is_in_collective_ && !is_late ? Suspicion::waiting_here
                                            : Suspicion::waiting_elsewhere][rank] =
        concat("is waiting for ", describe_ranks(theirs.awaited), "; ", doing);
  }
  return std::nullopt;
}

// A rank skips a sequence number only for a call that was refused, and then all ranks must.
std::optional<RemoteError> Diagnosis::find_disagreement(int rank, const RankStatus& theirs) const {
  if (own_.calls.empty() || theirs.calls.empty()) return std::nullopt;
  const std::uint32_t first =
      std::max(own_.calls.front().sequence, theirs.calls.front().sequence, precedes);
  const auto is_before = [first](const CallHeader& call) { return precedes(call.sequence, first); };
  auto mine = std::ranges::find_if_not(own_.calls, is_before);
  auto other = std::ranges::find_if_not(theirs.calls, is_before);
  for (; mine != own_.calls.end() && other != theirs.calls.end(); ++mine, ++other) {
    if (mine->agrees_with(*other)) continue;
    return RemoteError::mismatch(
        describe_disagreement(ranks_.own_name(), *mine, ranks_.name(rank), *other));
  }
  return std::nullopt;
}

// A process that ends without a goodbye may just have called _exit() after its last call. So its
// end fails the current call only if that process needed a rank which has not even entered the
// call.
bool Diagnosis::cannot_have_finished(int dead, int late) const {
  const Signature& signature = own_.calls.back().signature;
  if (!has_root(signature.collective)) return true;
  const bool flows_from_root =
      signature.collective == Collective::broadcast || signature.collective == Collective::scatter;
  return signature.root == (flows_from_root ? late : dead);
}

void Diagnosis::throw_finding() const {
  if (found_) throw RemoteError(*found_);
  if (!timeout_) return;
  if (findings_.empty()) throw RemoteError::timeout(timeout_->what(), timeout_->awaited);
  std::vector<int> ranks;
  std::string cause = timeout_->what();
  for (const auto& [rank, finding] : findings_.begin()->second) {
    if (ranks.size() < kMostDescribed)
      cause += concat(ranks.empty() ? ": " : ". Also ", ranks_.name(rank), " ", finding);
    ranks.push_back(rank);
  }
  if (ranks.size() > kMostDescribed)
    cause += ". Likewise " + describe_ranks({ranks.begin() + kMostDescribed, ranks.end()});
  throw RemoteError::timeout(cause, ranks);
}

}  // namespace gloo_rocm
