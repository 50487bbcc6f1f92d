#include "gloo_rocm/fault/diagnosis.h"

#include <algorithm>
#include <utility>

#include "support/text.h"

namespace gloo_rocm {
namespace {

constexpr std::chrono::milliseconds kLongestInquiry{700};

// Any rank that a call waits for will do to compare it with, and a few are enough to name.
constexpr std::size_t kMostProbed = 8;
constexpr std::size_t kMostDescribed = 4;

}  // namespace

Inquiry::Inquiry(ServiceThread& thread, const Directory& directory, Status own,
                 std::optional<int> dead, std::optional<Overdue> overdue, Report report)
    : Errand(thread),
      directory_(directory),
      own_(std::move(own)),
      dead_(dead),
      overdue_(std::move(overdue)),
      is_in_collective_(own_.is_in_call && (!overdue_ || overdue_->is_in_collective)),
      report_(std::move(report)),
      survey_(directory, WireWriter().put(Topic::status)),
      deadline_(Deadline::after(kLongestInquiry)),
      asked_{directory.group().rank} {
  std::vector<int> first = overdue_ ? overdue_->awaited : own_.awaited;
  if (!overdue_ && first.size() > kMostProbed) first.resize(kMostProbed);
  ask(first);
}

void Inquiry::ask(const std::vector<int>& ranks) {
  for (const int rank : ranks) {
    if (asked_.insert(rank).second) survey_.ask(rank);
  }
}

void Inquiry::advance() noexcept {
  std::optional<Failure> found;
  try {
    for (Reply& reply : survey_.advance()) {
      if (!found) found = weigh(reply);
    }
    if (!found && !survey_.is_over() && !deadline_.has_passed()) return;
    if (!found && overdue_) found = timeout();
  } catch (const std::exception&) {
    // It lacks a descriptor or memory. What the call itself knows has to do.
  }
  std::exchange(report_, {})(found);
}

Deadline Inquiry::watch(std::vector<pollfd>& events) const {
  return std::min(survey_.watch(events), deadline_);
}

std::optional<Failure> Inquiry::weigh(Reply& reply) {
  const int rank = reply.rank;
  if (reply.kind == Reply::Kind::silent) {
    findings_[Guilt::absent][rank] = "does not answer, so it is stopped or cut off";
    return std::nullopt;
  }
  if (reply.kind == Reply::Kind::refused || reply.body.get<std::uint8_t>() == 0) {
    findings_[Guilt::absent][rank] = "has left or is cut off";
    return std::nullopt;
  }
  const Status theirs = Status::read(reply.body, directory_.group().size);
  if (std::optional<Failure> mismatch = find_disagreement(rank, theirs)) return mismatch;
  const bool is_late = is_in_collective_ && !theirs.has_entered(own_.calls.back().sequence);
  if (is_late && dead_ && cannot_have_finished(*dead_, rank)) return directory_.loss_of(*dead_);

  const std::string last = theirs.calls.empty() ? "none" : describe(theirs.calls.back());
  const std::string doing = theirs.is_in_call ? "it is in " + last : "its last call was " + last;
  if (overdue_) ask(theirs.awaited);
  if (is_late && !theirs.is_in_call) {
    const std::string instead = theirs.awaited.empty() ? ""
                                                       : ", and has a message pending with " +
                                                             describe_ranks(theirs.awaited);
    findings_[instead.empty() ? Guilt::absent : Guilt::held_up][rank] =
        concat("has not entered it", instead, "; ", doing);
  } else if (theirs.awaited.empty()) {
    findings_[is_late ? Guilt::absent : Guilt::idle][rank] = "is waiting for no rank; " + doing;
  } else {
    findings_[is_in_collective_ && !is_late ? Guilt::waiting_here : Guilt::waiting_elsewhere]
             [rank] = concat("is waiting for ", describe_ranks(theirs.awaited), "; ", doing);
  }
  return std::nullopt;
}

// Ranks skip a number only for a call that was refused, which must be so on all.
std::optional<Failure> Inquiry::find_disagreement(int rank, const Status& theirs) const {
  if (own_.calls.empty() || theirs.calls.empty()) return std::nullopt;
  const std::uint32_t first =
      std::max(own_.calls.front().sequence, theirs.calls.front().sequence, precedes);
  const auto is_before = [first](const CallHeader& call) { return precedes(call.sequence, first); };
  auto mine = std::ranges::find_if_not(own_.calls, is_before);
  auto other = std::ranges::find_if_not(theirs.calls, is_before);
  for (; mine != own_.calls.end() && other != theirs.calls.end(); ++mine, ++other) {
    if (mine->agrees_with(*other)) continue;
    return Failure(Failure::Kind::mismatch,
                   describe_disagreement(directory_.name(directory_.group().rank), *mine,
                                         directory_.name(rank), *other));
  }
  return std::nullopt;
}

// A process that ends without a word may only have been in a hurry after its last call. So its end
// counts only if it would have needed a rank that has not even begun.
bool Inquiry::cannot_have_finished(int dead, int late) const {
  const Signature& signature = own_.calls.back().signature;
  if (!has_root(signature.collective)) return true;
  const bool flows_from_root =
      signature.collective == Collective::broadcast || signature.collective == Collective::scatter;
  return signature.root == (flows_from_root ? late : dead);
}

Failure Inquiry::timeout() const {
  if (findings_.empty()) return Failure::timeout(overdue_->what(), overdue_->awaited);
  std::vector<int> ranks;
  std::string cause = overdue_->what();
  for (const auto& [rank, finding] : findings_.begin()->second) {
    if (ranks.size() < kMostDescribed)
      cause += concat(ranks.empty() ? ": " : ". Also ", directory_.name(rank), " ", finding);
    ranks.push_back(rank);
  }
  if (ranks.size() > kMostDescribed)
    cause += ". Likewise " + describe_ranks({ranks.begin() + kMostDescribed, ranks.end()});
  return Failure::timeout(cause, ranks);
}

}  // namespace gloo_rocm
