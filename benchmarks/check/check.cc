#include "benchmarks/check/check.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "benchmarks/check/pattern.h"

namespace gloo_rocm::bench {

namespace {

// The last rank's delay begins after all ranks have read their clocks, so hosts need no common
// time. The margin is for clocks that differ in rate.
bool barrier_waits(Backend& backend, const Workload& work, const std::function<void()>& call) {
  constexpr std::chrono::milliseconds kDelay(20);
  const auto start = std::chrono::steady_clock::now();
  backend.barrier();
  if (backend.rank() / work.groups == work.ranks - 1) std::this_thread::sleep_for(kDelay);
  call();
  return std::chrono::steady_clock::now() - start > 0.9 * kDelay;
}

bool is_output_too(const Segment& input, const Operands& operands) {
  return std::ranges::any_of(operands.expected, [&](const Segment& output) {
    return output.buffer.data() == input.buffer.data() && output.buffer.count() > 0;
  });
}

}  // namespace

std::uint64_t check_call(Backend& backend, const Memory& memory, const Workload& work,
                         Guarantee guarantee, std::span<const Operands> operands,
                         const std::function<void()>& call) {
  if (work.collective == Collective::barrier) return barrier_waits(backend, work, call) ? 0 : 1;

  // Patterns are made twice rather than kept, since they would count as the library's memory.
  for (const Operands& each : operands) {
    // An element that the call leaves out must not be right by chance.
    for (const Segment& segment : each.expected) {
      memory.fill(segment.buffer, inverted(expected_output(work, guarantee, segment)));
    }
    for (const Segment& segment : each.inputs) {
      memory.fill(segment.buffer, checked_input(work, guarantee, segment));
    }
  }
  backend.barrier();
  call();
  if (memory.gpu()) backend.barrier();

  std::uint64_t wrong = 0;
  for (const Operands& each : operands) {
    for (const Segment& segment : each.expected) {
      wrong += memory.count_wrong(segment.buffer, expected_output(work, guarantee, segment));
    }
    for (const Segment& segment : each.inputs) {
      if (is_output_too(segment, each)) continue;
      wrong += memory.count_wrong(segment.buffer, checked_input(work, guarantee, segment));
    }
  }
  return wrong;
}

}  // namespace gloo_rocm::bench
