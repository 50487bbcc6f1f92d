#include "benchmarks/check.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "benchmarks/pattern.h"
#include "benchmarks/reference.h"

namespace gloo_rocm::bench {

namespace {

// The last rank's delay begins after all ranks have read their clocks, so hosts need no common
// time. The margin is for clocks that differ in rate.
bool barrier_waits(Group& group, const Workload& work, const std::function<void()>& call) {
  constexpr std::chrono::milliseconds kDelay(20);
  const auto start = std::chrono::steady_clock::now();
  group.max(0);
  if (group.rank() / work.groups == work.ranks - 1) std::this_thread::sleep_for(kDelay);
  call();
  return std::chrono::steady_clock::now() - start > 0.9 * kDelay;
}

Pattern inverted(Pattern pattern) {
  for (std::byte& byte : pattern) byte = ~byte;
  return pattern;
}

bool is_output_too(const Piece& input, const Operands& operands) {
  return std::ranges::any_of(operands.expected, [&](const Piece& output) {
    return output.buffer.data() == input.buffer.data() && output.buffer.count() > 0;
  });
}

}  // namespace

std::uint64_t check_call(Group& group, const Memory& memory, const Workload& work, Promise promise,
                         std::span<const Operands> operands, const std::function<void()>& call) {
  if (work.collective == Collective::barrier) return barrier_waits(group, work, call) ? 0 : 1;

  // Patterns are made twice rather than kept, since they would count as the library's memory.
  for (const Operands& one : operands) {
    // An element that the call leaves out must not be right by chance.
    for (const Piece& piece : one.expected) {
      memory.fill(piece.buffer, inverted(expected_output(work, promise, piece)));
    }
    for (const Piece& piece : one.given) {
      memory.fill(piece.buffer, checked_input(work, promise, piece));
    }
  }
  group.max(0);
  call();

  std::uint64_t wrong = 0;
  for (const Operands& one : operands) {
    for (const Piece& piece : one.expected) {
      wrong += memory.count_wrong(piece.buffer, expected_output(work, promise, piece));
    }
    for (const Piece& piece : one.given) {
      if (is_output_too(piece, one)) continue;
      wrong += memory.count_wrong(piece.buffer, checked_input(work, promise, piece));
    }
  }
  return wrong;
}

}  // namespace gloo_rocm::bench
