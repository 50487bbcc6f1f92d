// Runs a communicator's tagged collectives, which ranks may start in different orders.
//
// They have links of their own, so untagged collectives know nothing of them. Ranks that have calls
// waiting take a vote over those links: rank 0 broadcasts some of its tags, and an allreduce finds
// how many calls with each tag all ranks have. Those calls then run, in the order of the tags.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gloo_rocm/engine/collectives.h"

namespace gloo_rocm {

/// Its functions do what those of Collectives do.
class TaggedCollectives {
 public:
  TaggedCollectives(Mesh& mesh, std::atomic<Algorithm>& last_algorithm)
      : mesh_(mesh), queue_(mesh, Traffic::tagged_collectives, last_algorithm) {}

  void add(CollectiveCall& call);
  bool is_idle() const { return waiting_.empty() && queue_.is_idle(); }
  bool advance();
  void wake_peers() const { queue_.wake_peers(); }
  Deadline watch(std::vector<pollfd>& events);
  void unwatch(std::span<const pollfd> events) const { queue_.unwatch(events); }
  std::vector<int> awaited() const { return queue_.awaited(); }
  void check_stall();
  std::string context() const;
  void abandon() noexcept { queue_.abandon(); }
  void fail_all(const std::exception_ptr& error) noexcept;

 private:
  static constexpr std::size_t kTagsPerVote = 32;

  // While `running`, the queue has the calls that the last vote has agreed on.
  enum class Stage : std::uint8_t { running, proposing, counting, pausing };

  void propose();
  void count();
  void run_agreed();
  void vote(Collective collective, std::span<std::uint64_t> numbers);
  const CollectiveCall& most_urgent() const;

  Mesh& mesh_;
  Collectives queue_;
  std::map<std::uint64_t, std::deque<CollectiveCall*>> waiting_;  // By tag. No deque is empty.

  Stage stage_ = Stage::running;
  CollectiveCall ballot_;
  std::array<std::uint64_t, kTagsPerVote> tags_{};  // Unused places have 0, and come last.
  std::array<std::uint64_t, kTagsPerVote> counts_{};

  // Both start afresh whenever calls have run.
  Deadline overdue_ = Deadline::never();
  std::chrono::microseconds pause_{};
  Deadline end_of_pause_ = Deadline::never();
};

}  // namespace gloo_rocm
