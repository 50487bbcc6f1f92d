// Runs a communicator's tagged collectives, which ranks may start in different orders.
//
// Tagged collectives have links of their own, so untagged collectives pay nothing for them. Ranks
// that have tagged calls waiting negotiate over those links: rank 0 broadcasts some of its tags,
// and an allreduce finds how many calls with each tag all ranks have. Those calls then run, by tag.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "gloo_rocm/engine/collectives.h"

namespace gloo_rocm {

/// The public functions mean the same as in Collectives, which runs the calls once they are agreed.
class TaggedCollectives {
 public:
  TaggedCollectives(Connections& connections, StreamQueue& stream_queue,
                    std::atomic<Algorithm>& last_algorithm)
      : connections_(connections),
        queue_(connections, Traffic::tagged_collectives, stream_queue, last_algorithm) {}

  void add(CollectiveCall& call);
  bool is_idle() const { return waiting_.empty() && queue_.is_idle(); }
  bool advance();
  void wake_peers() const { queue_.wake_peers(); }
  Deadline watch(std::vector<pollfd>& events);
  void unwatch(std::span<const pollfd> events) const { queue_.unwatch(events); }
  std::vector<int> awaited() const { return queue_.awaited(); }
  void check_stall();
  std::string error_context() const;
  void abandon() noexcept { queue_.abandon(); }
  void fail_all(const std::exception_ptr& error) noexcept;

 private:
  static constexpr std::size_t kTagsPerNegotiation = 32;

  // While `running`, the queue has the calls that the last negotiation has agreed on.
  enum class Stage : std::uint8_t { running, announcing, counting, pausing };

  void announce_tags();
  void count_calls();
  void run_agreed();
  void negotiate(Collective collective, std::span<std::uint64_t> numbers);
  const CollectiveCall& most_urgent() const;

  Connections& connections_;
  Collectives queue_;
  std::map<std::uint64_t, std::deque<CollectiveCall*>> waiting_;  // By tag. No deque is empty.

  Stage stage_ = Stage::running;
  CollectiveCall negotiation_;
  std::array<std::uint64_t, kTagsPerNegotiation> tags_{};  // Padded with zeros.
  std::array<std::uint64_t, kTagsPerNegotiation> counts_{};

  // The timeout and the pause start afresh whenever calls have run.
  Deadline deadline_ = Deadline::never();
  std::chrono::microseconds pause_{};
  Deadline end_of_pause_ = Deadline::never();
};

}  // namespace gloo_rocm
