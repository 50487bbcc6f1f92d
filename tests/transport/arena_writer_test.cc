#include "transport/shm/arena_writer.h"

#include <algorithm>
#include <array>
#include <vector>

#include <gtest/gtest.h>

#include "transport/shm/segment.h"

namespace gloo_rocm {
namespace {

TEST(ArenaWriter, EitherKindOfStoreCopiesAnyLengthFromAnyAddressAndNothingMore) {
  std::vector<std::byte> source(300);
  for (std::size_t i = 0; i < source.size(); ++i) source[i] = std::byte(i % 251 + 1);
  for (const CopyMode stores : {CopyMode::cached, CopyMode::streaming}) {
    for (const std::size_t offset : {0, 1, 17}) {
      for (std::size_t size = 0; size <= 260; ++size) {
        alignas(kCacheLine) std::array<std::byte, 384> arena{};
        auto expected = arena;
        std::copy_n(&source[offset], size, expected.begin());
        copy_with(stores, arena.data(), &source[offset], size);
        ASSERT_EQ(arena, expected);
      }
    }
  }
}

// Simulates one period, in which every third copy is interrupted. Returns how many were streamed.
unsigned play_period(CopyModeChoice& choice, double cached, double streaming) {
  unsigned streamed = 0;
  for (unsigned turn = 0; turn < CopyModeChoice::kPeriod; ++turn) {
    const bool streams = choice.next() == CopyMode::streaming;
    if (streams) ++streamed;
    choice.advance((streams ? streaming : cached) + (turn % 3 == 0 ? 100 : 0));
  }
  return streamed;
}

TEST(ArenaWriter, StreamsOnlyWhileThatIsMoreThanTwiceAsFast) {
  constexpr unsigned kFew = CopyModeChoice::kTrials;
  CopyModeChoice choice;
  EXPECT_EQ(play_period(choice, 1, 2), kFew);
  EXPECT_EQ(play_period(choice, 3.5, 1), CopyModeChoice::kPeriod - kFew);
  EXPECT_EQ(play_period(choice, 1.9, 1), kFew);
}

}  // namespace
}  // namespace gloo_rocm
