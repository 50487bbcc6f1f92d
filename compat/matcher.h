// Matches the headers that peers have sent with this rank's receives and windows. It does no I/O.
//
// A window is the memory of a bound receive buffer, which a peer may write to any number of times.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "compat/p2p_protocol.h"

namespace gloo::compat {

/// What one buffer has in flight, and what it has completed. The P2pEngine's lock guards it.
struct BufferState {
  struct Direction {
    /// The peers of the completions that no wait has consumed.
    std::deque<int> completed;
    bool is_aborted = false;
  };

  Direction sends;
  Direction receives;

  /// The sends and receives that wait for their match.
  std::size_t unmatched = 0;

  /// The sends and receives that are matched, and use the buffer's memory until they end.
  std::size_t transfers = 0;
};

/// A part of a buffer.
struct Region {
  std::shared_ptr<BufferState> buffer;
  std::byte* data = nullptr;
  std::size_t bytes = 0;
};

struct Match {
  ReceivedHeader message;
  Region region;
};

class Matcher {
 public:
  // Each of the next three returns what has matched, or else queues its argument.

  /// An RTS matches the earliest receive that accepts its sender. A write matches its window.
  std::optional<Match> match(const ReceivedHeader& message);

  /// `sources` is sorted, and has no rank twice.
  std::optional<Match> post(Region region, std::vector<int> sources, std::uint64_t slot);

  /// A window takes all writes for its peer and slot, until its buffer is withdrawn.
  std::vector<Match> open_window(const Region& region, int peer, std::uint64_t slot);
  bool has_window(int peer, std::uint64_t slot) const { return windows_.contains({peer, slot}); }

  /// Forgets the receives and windows of one buffer.
  void withdraw(const BufferState& buffer);

  /// The ranks that the receives and windows of one buffer wait for.
  std::set<int> sources_of(const BufferState& buffer) const;

  /// For each rank, the number of receives that accept only that rank. None is zero.
  const std::map<int, std::size_t>& awaited() const { return awaited_; }

  bool has_multi_source_receives() const { return multi_source_receives_ > 0; }
  bool has_windows() const { return !windows_.empty(); }

 private:
  struct Receive {
    Region region;
    std::vector<int> sources;
  };

  // Both lists are in order of arrival. No receive matches any of the unexpected messages.
  struct Slot {
    std::list<Receive> receives;
    std::list<ReceivedHeader> unexpected;
  };

  void forget(const Receive& receive);
  void prune(std::uint64_t slot);

  std::unordered_map<std::uint64_t, Slot> slots_;
  std::map<int, std::size_t> awaited_;
  std::size_t multi_source_receives_ = 0;

  std::map<std::pair<int, std::uint64_t>, Region> windows_;
  std::list<ReceivedHeader> early_writes_;
};

}  // namespace gloo::compat
