// Runs a communicator's tagged collectives, which ranks may start in different orders.
//
// Tagged collectives have links of their own, so untagged collectives pay nothing for them. Ranks
// mostly start the same call next, which a TagProposal shows. Otherwise they negotiate: rank 0
// gathers the tags that each rank has newly got calls for, and broadcasts the tags that all ranks
// have. Those calls then run. Once rank 0 has no offer left over, the ranks go back to proposals.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "gloo_rocm/engine/collectives.h"
#include "gloo_rocm/engine/tag_proposal.h"
#include "gloo_rocm/p2p/rank_search.h"

namespace gloo_rocm {

/// The public functions mean the same as in Collectives, which runs the calls once they are agreed.
class TaggedCollectives {
 public:
  TaggedCollectives(Connections& connections, StreamQueue& stream_queue,
                    std::atomic<Algorithm>& last_algorithm)
      : connections_(connections),
        queue_(connections, Traffic::tagged_collectives, stream_queue, last_algorithm),
        proposal_(connections, queue_) {}

  void add(CollectiveCall& call);
  bool is_idle() const { return waiting_.empty() && queue_.is_idle(); }
  bool advance();
  void wake_peers() const { queue_.wake_peers(); }
  Deadline watch(std::vector<pollfd>& events);
  void unwatch(std::span<const pollfd> events) const { queue_.unwatch(events); }
  std::vector<int> awaited() const {
    return stage_ == Stage::proposing ? proposal_.awaited() : queue_.awaited();
  }
  Wait wait() const;
  bool is_negotiating() const { return stage_ != Stage::running && !waiting_.empty(); }

  /// Tells the current call from all others. describe_current() needs such a call.
  std::optional<std::uint64_t> current_number() const {
    return is_idle() ? std::nullopt : std::optional(queue_.next_to_end());
  }
  std::string describe_current() const;

  void check_stall();
  std::string error_context() const;
  void abandon() noexcept {
    proposal_.abandon();
    queue_.abandon();
  }
  void fail_all(const std::exception_ptr& error) noexcept;

 private:
  static constexpr std::size_t kTagsPerNegotiation = 32;

  // While `running`, the queue has the calls that the ranks have last agreed on.
  enum class Stage : std::uint8_t { running, proposing, gathering, deciding, pausing };

  // So many calls with a tag. A list of these is padded with zeros.
  struct Offer {
    std::uint64_t tag = 0;
    std::uint64_t calls = 0;
  };
  using Offers = std::array<Offer, kTagsPerNegotiation>;

  // A rank that has not offered a tag.
  struct Absence {
    std::uint64_t tag = 0;
    std::uint64_t rank = 0;
  };
  using Absences = std::array<Absence, 16>;

  struct Decision {
    Offers agreed;
    Absences absences;            // Set unless `may_have_more`.
    std::uint32_t may_have_more;  // Some list was full.
    std::uint32_t has_offers_left;
  };

  struct Waiting {
    IntrusiveList<CollectiveCall> calls;        // Never empty.
    Deadline end_of_offer = Deadline::never();  // Set while the tag is offered.
  };

  struct Tally {
    std::vector<bool> has_offered;  // By rank.
    int ranks = 0;
    std::uint64_t calls = UINT64_MAX;
  };

  void queue_offer(std::uint64_t tag, const CollectiveCall& first);
  template <class Take>
  void remove_agreed(std::uint64_t tag, std::uint64_t count, Take take);
  void end_search();
  bool advance_proposal();
  void gather_offers();
  void decide();
  void list_absences();
  void run_agreed();
  void negotiate(Collective collective, const Layout& layout);
  void check_offers();
  [[noreturn]] void time_out(const CollectiveCall& call);
  void look_for_leaving_rank();
  std::chrono::milliseconds least_timeout() const { return timeouts_.begin()->first; }
  const CollectiveCall& most_urgent() const;

  Connections& connections_;
  Collectives queue_;
  TagProposal proposal_;

  // A rank offers a tag once, and again only after calls with that tag have been agreed on.
  std::unordered_map<std::uint64_t, Waiting> waiting_;
  std::deque<std::uint64_t> unoffered_;

  // Only the first call with each tag is waiting for other ranks. This counts their timeouts.
  std::map<std::chrono::milliseconds, std::size_t> timeouts_;

  Stage stage_ = Stage::running;
  CollectiveCall negotiation_;
  Offers own_offers_{};
  Decision decision_{};
  Absences absences_{};  // As of the last negotiation that has ended.
  Clock::time_point time_of_absences_;

  // Only on rank 0.
  std::vector<Offers> all_offers_;
  std::unordered_map<std::uint64_t, Tally> tallies_;  // Of the tags that some ranks have offered.
  std::deque<Offer> agreed_;

  // The timeout and the pause start afresh whenever calls have run.
  Deadline deadline_ = Deadline::never();
  std::chrono::microseconds pause_{};
  Deadline end_of_pause_ = Deadline::never();

  // An offer times out even if calls with other tags go on.
  Deadline first_end_of_offer_ = Deadline::never();
  const CollectiveCall* timed_out_ = nullptr;

  // For a negotiation that has stalled.
  std::optional<Deadline> next_search_;
  std::optional<RankSearch> search_;
};

}  // namespace gloo_rocm
