#include "gloo_rocm/fault/diagnosis.h"

#include <algorithm>
#include <utility>

#include "support/text.h"

namespace gloo_rocm {
namespace {

// A few of the awaited ranks are enough to compare a call with, and to name in a message.
constexpr std::size_t kMostProbed = 8;
constexpr std::size_t kMostDescribed = 4;

bool is_about_enqueued(const FlightRecord& own, const std::optional<CallTimeout>& timeout) {
  return timeout ? timeout->kind == CallTimeout::Kind::enqueued : !own.is_in_call;
}

std::optional<CallHeader> call_in_question(const FlightRecord& own,
                                           const std::optional<CallTimeout>& timeout) {
  if (is_about_enqueued(own, timeout)) return own.stalled;
  const bool is_collective = !timeout || timeout->kind == CallTimeout::Kind::collective;
  return own.is_in_call && is_collective ? std::optional(own.calls.back()) : std::nullopt;
}

// Whether one rank's kernel waits in a call that the other has not enqueued, while the other is in
// a call of the host's that the first has not made. They have then ordered the two differently.
bool differ_in_form(const FlightRecord& enqueuer, const FlightRecord& other) {
  return enqueuer.stalled && !enqueuer.has_graphs && !enqueuer.is_in_call && other.is_in_call &&
         !other.may_have_enqueued(enqueuer.stalled->sequence) &&
         !enqueuer.has_entered(other.calls.back().sequence);
}

std::string describe_activity(const FlightRecord& status, bool of_enqueued) {
  if (status.stalled && (of_enqueued || !status.is_in_call))
    return "it is in " + describe(*status.stalled);
  if (status.is_in_call) return "it is in " + describe(status.calls.back());
  if (of_enqueued && status.last_enqueued)
    return "its last enqueued call was " + describe(*status.last_enqueued);
  return "its last call was " + (status.calls.empty() ? "none" : describe(status.calls.back()));
}

}  // namespace

RemoteError leaving_of(const RankMap& ranks, int rank) {
  return RemoteError::peer(rank, ranks.name(rank),
                           " has left the group, and only waits for its sends to be received");
}

Diagnosis::Diagnosis(EventLoop& loop, const RankMap& ranks, FlightRecord own,
                     std::optional<int> dead, std::optional<CallTimeout> timeout,
                     std::function<void()> on_done)
    : ranks_(ranks),
      own_(std::move(own)),
      dead_(dead),
      timeout_(std::move(timeout)),
      call_(call_in_question(own_, timeout_)),
      is_enqueued_(is_about_enqueued(own_, timeout_)),
      asked_{ranks.group().rank},
      rpc_(loop, {}, queries(std::move(on_done))) {
  std::vector<int> first = timeout_ ? timeout_->awaited : own_.awaited;
  if (!timeout_ && first.size() > kMostProbed) first.resize(kMostProbed);
  ask(first);
}

Rpc::Config Diagnosis::queries(std::function<void()> on_done) {
  Rpc::Config config = query_rpc(
      ranks_, WireWriter().put(Topic::flight_record),
      [this](Rpc::Reply& reply) { return !(found_ = examine(reply)); }, std::move(on_done),
      Deadline::after(timers::kDiagnosis));
  if (!timeout_) config.window = Rpc::window_beside_calls();
  return config;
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
  const FlightRecord theirs = FlightRecord::read(reply.body, ranks_.group().size);
  if (std::optional<RemoteError> mismatch = find_disagreement(rank, theirs)) return mismatch;
  if (std::optional<RemoteError> mismatch = compare_enqueued(rank, theirs)) return mismatch;
  const bool is_late =
      call_ && (is_enqueued_ ? !own_.has_graphs && !theirs.may_have_enqueued(call_->sequence)
                             : !theirs.has_entered(call_->sequence));
  if (is_late && theirs.is_leaving) return leaving_of(ranks_, rank);
  if (is_late && dead_ && cannot_have_finished(*dead_, rank)) return ranks_.loss_of(*dead_);

  const std::string doing = describe_activity(theirs, is_enqueued_);
  if (timeout_) ask(theirs.awaited);
  if (is_late && !theirs.is_in_call && !theirs.stalled) {
    const std::string instead = theirs.awaited.empty() ? ""
                                                       : ", and has a message pending with " +
                                                             ranks_.short_names(theirs.awaited);
    findings_[instead.empty() ? Suspicion::absent : Suspicion::held_up][rank] =
        concat("has not entered it", instead, "; ", doing);
  } else if (theirs.awaited.empty()) {
    findings_[is_late ? Suspicion::absent : Suspicion::idle][rank] =
        concat(is_enqueued_ && !is_late ? "has a stream that has not reached it; "
                                        : "is waiting for no rank; ",
               doing);
  } else {
    findings_[call_ && !is_late ? Suspicion::waiting_here : Suspicion::waiting_elsewhere][rank] =
        concat("is waiting for ", ranks_.short_names(theirs.awaited), "; ", doing);
  }
  return std::nullopt;
}

// A rank skips a sequence number only for a call that was refused, and then all ranks must.
std::optional<RemoteError> Diagnosis::find_disagreement(int rank,
                                                        const FlightRecord& theirs) const {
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

// Kernels find a disagreement themselves, unless neither of two ranks sends the other anything.
std::optional<RemoteError> Diagnosis::compare_enqueued(int rank, const FlightRecord& theirs) const {
  const auto disagreement = [&](const CallHeader& mine, const CallHeader& other) {
    return RemoteError::mismatch(
        describe_disagreement(ranks_.own_name(), mine, ranks_.name(rank), other));
  };
  if (differ_in_form(own_, theirs)) return disagreement(*own_.stalled, theirs.calls.back());
  if (differ_in_form(theirs, own_)) return disagreement(own_.calls.back(), *theirs.stalled);
  if (!own_.stalled) return std::nullopt;
  for (const auto& other :
       {theirs.stalled, theirs.has_graphs ? std::nullopt : theirs.last_enqueued}) {
    if (other && other->sequence == own_.stalled->sequence && !other->agrees_with(*own_.stalled))
      return disagreement(*own_.stalled, *other);
  }
  return std::nullopt;
}

// A process that ends without a goodbye may just have called _exit() after its last call. So its
// end fails the current call only if that process needed a rank which has not even entered the
// call.
bool Diagnosis::cannot_have_finished(int dead, int late) const {
  const Signature& signature = call_->signature;
  if (!has_root(signature.collective)) return true;
  const bool flows_from_root =
      signature.collective == Collective::broadcast || signature.collective == Collective::scatter;
  return signature.root == (flows_from_root ? late : dead);
}

void Diagnosis::throw_finding() const {
  if (found_) throw RemoteError(*found_);
  if (timeout_) throw explain_timeout(timeout_->what());
}

RemoteError Diagnosis::explain_timeout(std::string cause) const {
  if (findings_.empty()) return RemoteError::timeout(cause, timeout_->awaited);
  std::vector<int> ranks;
  for (const auto& [rank, finding] : findings_.begin()->second) {
    if (ranks.size() < kMostDescribed)
      cause += concat(ranks.empty() ? ": " : ". Also ", ranks_.name(rank), " ", finding);
    ranks.push_back(rank);
  }
  if (ranks.size() > kMostDescribed)
    cause += ". Likewise " + ranks_.short_names({ranks.begin() + kMostDescribed, ranks.end()});
  return RemoteError::timeout(cause, ranks);
}

}  // namespace gloo_rocm
