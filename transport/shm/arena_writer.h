// Copies payloads into a shared-memory arena, with ordinary (cached) or non-temporal (streaming)
// stores, whichever are faster.
//
// Between cores that share no cache, moving each cache line from the reader to the writer and back
// is far slower than streaming through main memory. Between cores that share a cache, streaming is
// slower. Ranks migrate, and a virtual machine hides where they run, so the writer periodically
// times a few copies in each mode.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace gloo_rocm {

enum class CopyMode : std::uint8_t { cached, streaming };

/// Streams only on x86-64. `to` must be aligned to a cache line. A later store with release order
/// publishes the bytes.
void copy_with(CopyMode mode, std::byte* to, const std::byte* from, std::size_t size);

/// Which mode each of a series of copies uses.
class CopyModeChoice {
 public:
  static constexpr unsigned kPeriod = 2048;

  /// How many copies of each mode are timed per period. They come in a row, since a collective
  /// alternates between sources that are in the cache and sources that are not.
  static constexpr unsigned kTrials = 8;

  /// Whether the next copy is to be timed.
  bool is_trial() const { return turn_ >= kFirstTrial; }
  CopyMode next() const {
    if (!is_trial()) return chosen_;
    return turn_ < kFirstTrial + kTrials ? CopyMode::cached : CopyMode::streaming;
  }

  /// Call after each copy. `time_per_byte` matters only if the copy was a trial.
  void advance(double time_per_byte = 0);

 private:
  static constexpr unsigned kFirstTrial = kPeriod - 2 * kTrials;

  unsigned turn_ = kFirstTrial;
  CopyMode chosen_ = CopyMode::cached;
  std::array<double, 2> least_{};
};

class ArenaWriter {
 public:
  /// `is_first_lap` marks pages that were never written, whose page faults would spoil the timing.
  void copy(std::byte* to, const std::byte* from, std::size_t size, bool is_first_lap) {
    if (size >= kLeastStreamed && !is_first_lap) return choose_and_copy(to, from, size);
    std::memcpy(to, from, size);
  }

 private:
  // A shorter streaming copy seems faster than it is, since it returns with many stores in flight.
  static constexpr std::size_t kLeastStreamed = 16 << 10;

  void choose_and_copy(std::byte* to, const std::byte* from, std::size_t size);

  CopyModeChoice choice_;
};

}  // namespace gloo_rocm
