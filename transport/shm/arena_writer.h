// Copies payloads into an arena, with whichever kind of store is faster there.
//
// Between cores that share no cache, taking each line back from its reader and handing it over
// again is far slower than streaming it through main memory. Between cores that share one, it is
// the other way round. Ranks move, and a virtual machine hides where they are, so the writer times
// a few copies of each kind now and then.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace gloo_rocm {

enum class CopyMode : std::uint8_t { cached, streaming };

/// Only x86-64 streams. `to` is aligned to a cache line. A later store with release order publishes
/// the bytes.
void copy_with(CopyMode mode, std::byte* to, const std::byte* from, std::size_t size);

/// Which mode each of a series of copies uses.
class CopyModeChoice {
 public:
  static constexpr unsigned kPeriod = 2048;

  /// Timed copies of each mode. They come in a row, since a collective's sources take turns at
  /// being in the cache.
  static constexpr unsigned kTrials = 8;

  /// Whether the next copy is to be timed.
  bool is_trial() const { return turn_ >= kFirstTrial; }
  CopyMode next() const {
    if (!is_trial()) return chosen_;
    return turn_ < kFirstTrial + kTrials ? CopyMode::cached : CopyMode::streaming;
  }

  /// Ends a copy. Only a trial's time per byte counts.
  void advance(double time_per_byte = 0);

 private:
  static constexpr unsigned kFirstTrial = kPeriod - 2 * kTrials;

  unsigned turn_ = kFirstTrial;
  CopyMode chosen_ = CopyMode::cached;
  std::array<double, 2> least_{};
};

class ArenaWriter {
 public:
  /// Pages that are still untouched would spoil the times.
  void copy(std::byte* to, const std::byte* from, std::size_t size, bool is_first_lap) {
    if (size >= kLeastStreamed && !is_first_lap) return choose_and_copy(to, from, size);
    std::memcpy(to, from, size);
  }

 private:
  // A shorter stream seems faster than it is, because much of it is still on its way at the end.
  static constexpr std::size_t kLeastStreamed = 16 << 10;

  void choose_and_copy(std::byte* to, const std::byte* from, std::size_t size);

  CopyModeChoice choice_;
};

}  // namespace gloo_rocm
