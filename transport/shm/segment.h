// The shared memory in which one rank leaves its outgoing messages.
//
// A segment has an arena for payloads, which all local peers read, and for each local peer a queue
// that lists the payloads meant for that peer. A segment is a memfd, so it has no name and a crash
// leaves nothing behind. A forked child gets neither the descriptor nor the mapping.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "support/descriptor.h"
#include "transport/links.h"

namespace gloo_rocm {

inline constexpr std::size_t kCacheLine = 64;

/// Describes one fragment of a message. The sequence number, the label and a small payload share a
/// cache line, so a small message costs its reader one cache miss.
struct alignas(kCacheLine) Cell {
  static constexpr std::size_t kInlineBytes = 32;

  struct Location {
    std::uint64_t offset;  ///< Of the fragment, in the arena.
    std::uint64_t message_size;
  };

  /// The number of cells posted to the queue so far, modulo 2^32. Stored last, with release order,
  /// which publishes the rest of the cell and the payload in the arena.
  std::atomic<std::uint32_t> sequence;
  std::uint32_t size;
  Label label;

  /// The payload if it fits, and otherwise a Location.
  std::array<std::byte, kInlineBytes> body;
};
static_assert(sizeof(Cell) == kCacheLine);

/// One direction of one link. Fields that different ranks write lie two cache lines apart, since
/// CPUs fetch lines in pairs.
struct CellQueue {
  static constexpr std::size_t kCells = 64;

  /// The cell with this number. Successive cells lie far apart. Otherwise the reader's CPU would
  /// prefetch the next cell, and the writer would have to fetch that cache line back.
  Cell& cell(std::uint64_t number) { return cells[number * 27 % kCells]; }

  std::array<Cell, kCells> cells;

  /// How many cells the reader has finished with. It only grows, so calls need no barrier to reset
  /// it.
  alignas(2 * kCacheLine) std::atomic<std::uint64_t> consumed;

  /// Set by the end that is about to sleep. Cleared by the end that wakes it, or on waking up.
  alignas(2 * kCacheLine) std::atomic<bool> reader_sleeps;
  std::atomic<bool> writer_sleeps;
};

class Segment {
 public:
  /// An arena's size is a power of two. A link that lends needs the largest size.
  static constexpr std::size_t kArenaBytes = 1 << 20;
  static constexpr std::size_t kLeastArenaBytes = 16 << 10;

  /// Zeroed memory for a group of `group_size`, sealed so that no peer can truncate it.
  static Descriptor create(int group_size, std::size_t arena_bytes = kArenaBytes);

  /// Maps what create() made, in this process or another.
  Segment(const Descriptor& memory, int group_size);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  std::byte* arena() const { return base_; }
  std::size_t arena_bytes() const { return arena_bytes_; }

  /// Longer messages travel in fragments, and cannot be lent.
  static constexpr std::size_t max_fragment(std::size_t arena_bytes) { return arena_bytes / 4; }

  CellQueue& queue_to(int reader) const {
    return reinterpret_cast<CellQueue*>(base_ + arena_bytes_)[reader];
  }

 private:
  unsigned generation_ = ForkLock::generation();
  std::size_t size_ = 0;
  std::size_t arena_bytes_ = 0;
  std::byte* base_ = nullptr;
};

}  // namespace gloo_rocm
