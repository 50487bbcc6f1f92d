#include "transport/shm/arena_writer.h"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include <algorithm>
#include <chrono>

#include "support/deadline.h"
#include "transport/shm/segment.h"

namespace gloo_rocm {
namespace {

// Streaming must be this many times faster for the writer, since the writer's timing omits what the
// reader loses by going to main memory.
constexpr double kLeastStreamingGain = 2;

}  // namespace

void copy_with([[maybe_unused]] CopyMode mode, std::byte* to, const std::byte* from,
               std::size_t size) {
  std::size_t done = 0;
#if defined(__x86_64__)
  if (mode == CopyMode::streaming) {
#pragma GCC unroll 4
    for (const std::size_t whole = size - size % kCacheLine; done < whole;
         done += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done)));
    }
    _mm_sfence();  // Release order does not cover these stores.
  }
#endif
  std::memcpy(to + done, from + done, size - done);
}

// Compares each mode's least time, which is the time that no interruption has lengthened.
void CopyModeChoice::advance(double time_per_byte) {
  if (is_trial()) {
    double& least = least_[static_cast<std::size_t>(next())];
    least = least == 0 ? time_per_byte : std::min(least, time_per_byte);
  }
  if (++turn_ < kPeriod) return;
  const auto [cached, streaming] = least_;
  chosen_ = cached > kLeastStreamingGain * streaming ? CopyMode::streaming : CopyMode::cached;
  least_ = {};
  turn_ = 0;
}

void ArenaWriter::choose_and_copy(std::byte* to, const std::byte* from, std::size_t size) {
  if (!choice_.is_trial()) {
    copy_with(choice_.next(), to, from, size);
    return choice_.advance();
  }
  const Clock::time_point start = Clock::now();
  copy_with(choice_.next(), to, from, size);
  const std::chrono::duration<double, std::nano> time = Clock::now() - start;
  choice_.advance(time.count() / static_cast<double>(size));
}

}  // namespace gloo_rocm
