#include "gloo_rocm/status/findings.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <utility>

#include "control/peer_info.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using State = RankStatus::State;

// Ranks of a healthy job often wait for less than this.
constexpr std::chrono::seconds kLongWait{1};

// Beyond so many ranks with the same fault, the rest share one sentence.
constexpr std::size_t kMostDescribed = 8;

class Findings {
 public:
  explicit Findings(const GroupStatus& group) : group_(group) {}

  std::vector<std::string> list() && {
    add_unanswered(State::silent, "silent rank", "does not answer, so it is stopped or cut off");
    add_unanswered(State::gone, "lost rank", "has ended, or has left the group");
    add_failure();
    add_stalls();
    // Who was slow before says nothing about why the group stands still.
    if (std::ranges::none_of(group_.ranks, is_stalled)) add_stragglers();
    if (const std::vector<int> ranks = in_state(State::unknown); !ranks.empty())
      findings_.push_back(concat("incomplete: there was no time to ask ", describe_ranks(ranks)));
    return std::move(findings_);
  }

 private:
  static bool is_stalled(const RankStatus& rank) { return rank.time_waiting >= kLongWait; }

  std::string name(int rank) const {
    const RankStatus& status = group_.ranks[rank];
    const std::optional<int> global = status.global_rank;
    return concat("rank ", rank, " (", global ? concat("global rank ", *global, ", ") : "",
                  status.host, ", pid ", status.pid, ")");
  }

  std::vector<int> in_state(State state) const {
    std::vector<int> ranks;
    for (int rank = 0; rank < std::ssize(group_.ranks); ++rank) {
      if (group_.ranks[rank].state == state) ranks.push_back(rank);
    }
    return ranks;
  }

  std::string longest_wait_of(const std::vector<int>& ranks) const {
    std::chrono::nanoseconds longest{};
    for (const int rank : ranks) longest = std::max(longest, group_.ranks[rank].time_waiting);
    return describe(std::chrono::floor<std::chrono::seconds>(longest));
  }

  template <class Predicate>
  void add_each(const char* kind, const std::vector<int>& ranks, Predicate predicate_of) {
    const auto rest = ranks.begin() + std::min<std::ptrdiff_t>(std::ssize(ranks), kMostDescribed);
    for (auto rank = ranks.begin(); rank != rest; ++rank)
      findings_.push_back(concat(kind, ": ", name(*rank), " ", predicate_of(*rank)));
    if (rest != ranks.end())
      findings_.push_back(concat(kind, ": likewise ", describe_ranks({rest, ranks.end()})));
  }

  void add_unanswered(State state, const char* kind, const char* predicate) {
    add_each(kind, in_state(state), [predicate](int /*rank*/) { return predicate; });
  }

  // All ranks report the same first cause.
  void add_failure() {
    const auto failed = std::ranges::find_if(
        group_.ranks, [](const RankStatus& rank) { return !rank.error.empty(); });
    if (failed != group_.ranks.end()) findings_.push_back("failed group: " + failed->error);
  }

  // A chain of waits ends at a rank that is late or does not answer, or else it is a cycle.
  void add_stalls() {
    std::map<int, std::vector<int>> waiters;  // By the rank that they wait for.
    for (const int rank : in_state(State::answered)) {
      if (!is_stalled(group_.ranks[rank])) continue;
      for (const int awaited : group_.ranks[rank].awaited) waiters[awaited].push_back(rank);
    }
    std::vector<int> late;
    std::vector<int> causes;
    for (const auto& [rank, unused] : waiters) {
      if (is_stalled(group_.ranks[rank])) continue;
      causes.push_back(rank);
      if (group_.ranks[rank].state == State::answered) late.push_back(rank);
    }
    add_each("late rank", late, [&](int rank) {
      return concat("has kept ", describe_ranks(waiters[rank]), " waiting for ",
                    longest_wait_of(waiters[rank]), "; ", describe_activity(group_.ranks[rank]));
    });
    while (!causes.empty()) {
      const auto held_up = waiters.extract(causes.back());
      causes.pop_back();
      if (held_up) std::ranges::copy(held_up.mapped(), std::back_inserter(causes));
    }
    std::vector<int> stalled;
    for (const auto& [rank, unused] : waiters) stalled.push_back(rank);
    if (stalled.empty()) return;
    findings_.push_back(concat("stuck ranks: ", describe_ranks(stalled),
                               " have been waiting for each other for ", longest_wait_of(stalled),
                               ", so their calls do not match or a link is cut"));
  }

  static std::string describe_activity(const RankStatus& rank) {
    if (!rank.call.empty()) return "it is in " + rank.call;
    return "it is in no call" +
           (rank.last_call.empty() ? "" : ", and its last collective was " + rank.last_call);
  }

  void add_stragglers() {
    std::vector<int> ranks;
    for (const Straggler& straggler : group_.stragglers) ranks.push_back(straggler.rank);
    add_each("straggler", ranks, [this](int rank) {
      const double share = std::ranges::find(group_.stragglers, rank, &Straggler::rank)->share;
      return concat("keeps the others waiting, for ", std::lround(100 * share),
                    "% of the recent time");
    });
  }

  const GroupStatus& group_;
  std::vector<std::string> findings_;
};

}  // namespace

std::vector<std::string> list_findings(const GroupStatus& group) {
  return Findings(group).list();
}

}  // namespace gloo_rocm
