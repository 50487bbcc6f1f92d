// Links through shared memory. A payload is copied once, however many local peers it is for, and a
// reduction reads it in place. Each link also has a Unix socket, which wakes a sleeping peer and
// closes when the peer dies.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "transport/provider.h"
#include "transport/shm/arena_writer.h"
#include "transport/shm/segment.h"

namespace gloo_rocm {

class ShmLinks final : public Links {
 public:
  static constexpr std::size_t kMaxFragment = Segment::max_fragment(Segment::kArenaBytes);

  // All loans of a round must fit into the arena at once, even if wrapping around wastes a
  // fragment.
  static_assert(kMostLentPerRound <= Segment::kArenaBytes - kMaxFragment);

  ShmLinks(int rank, int group_size, std::shared_ptr<Segment> own);

  void add(int peer, Descriptor socket, std::shared_ptr<Segment> theirs);

  bool multicasts() const override { return true; }
  Progress send(std::span<const int> peers, const Label& label, Outgoing& message) override;
  Progress receive(int peer, const Label& label, Incoming& message) override;
  std::optional<Envelope> peek(int peer) override;
  bool can_take_back(const Outgoing& message) const override { return message.position == 0; }
  void end_loan(int peer) override;
  void wake_peers() override;
  void watch_send(std::span<const int> peers, std::vector<pollfd>& events) override;
  void watch_receive(int peer, std::vector<pollfd>& events) override;
  void unwatch(std::span<const pollfd> events) override;
  std::vector<int> awaited_readers(std::span<const int> peers) override;

 private:
  struct Link {
    int peer = 0;
    CellQueue* out = nullptr;  // In this rank's segment.
    CellQueue* in = nullptr;   // In the peer's segment.
    std::uint64_t posted = 0;
    std::uint64_t known_consumed = 0;  // Lags behind out->consumed, which is costly to read.
    std::uint64_t taken = 0;
    bool has_posted = false;  // Since the last wake_peers().
    bool has_taken = false;
    bool is_watched = false;
    bool is_closed = false;
    Descriptor socket;
    std::shared_ptr<Segment> segment;

    // For each cell in use, the arena position from which on nothing may be overwritten yet.
    std::array<std::uint64_t, CellQueue::kCells> pinned{};

    // Refreshes known_consumed, and returns whether the peer has cells left to read.
    bool is_behind();

    // The next cell to take, or null if it has not been posted.
    const Cell* next_cell() const;
  };

  std::uint64_t offset_of(std::uint64_t position) const { return position & (arena_bytes_ - 1); }
  bool has_free_cell(Link& link);
  bool has_room_until(std::uint64_t end);
  void post(Link& link, const Label& label, std::size_t size, const Outgoing& message,
            std::uint64_t position);
  void consume(Link& link);
  void mark_for_wake_up(Link& link, bool& event);
  void watch(Link& link, std::atomic<bool>& flag, std::vector<pollfd>& events);

  int rank_;
  std::shared_ptr<Segment> own_;
  const std::size_t arena_bytes_ = own_->arena_bytes();
  std::vector<std::unique_ptr<Link>> links_;  // By rank; null for a rank without a link here.
  std::vector<Link*> added_;                  // The links that are not null.

  // Arena positions only grow; the offset is the position modulo the arena's size.
  std::uint64_t head_ = 0;
  std::uint64_t known_tail_ = 0;
  ArenaWriter writer_;

  std::vector<Link*> to_wake_;                          // Links with has_posted or has_taken.
  std::vector<std::pair<Link*, std::size_t>> watched_;  // With the index of the link's pollfd.
};

LinkProvider make_shm_provider(int rank, int group_size);

}  // namespace gloo_rocm
