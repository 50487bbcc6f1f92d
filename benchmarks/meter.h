// Timing and checking one workload. gloo_rocm and its peers are all measured by this code.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "benchmarks/group.h"
#include "benchmarks/memory.h"
#include "benchmarks/statistics.h"
#include "benchmarks/workload.h"

namespace gloo_rocm::bench {

/// How much to run of each workload.
struct Effort {
  std::uint64_t warmup = 5;

  /// The number of timed calls. If unset, as many as fit in `time`.
  std::optional<std::uint64_t> iterations{};
  std::chrono::milliseconds time{200};

  bool check = true;
};

/// Each figure is that of the rank that did worst in it.
struct Row {
  Workload work;
  std::string algorithm;
  std::uint64_t iterations = 0;
  Times times;
  Bandwidth bandwidth;

  /// Unset if the result was not checked.
  std::optional<std::uint64_t> wrong;
};

class Meter {
 public:
  Meter(Group& group, const Effort& effort, Memory memory);

  /// All ranks call this together.
  Row measure(const Workload& work);

  /// Of the calls that were timed last.
  const Method& method() const { return method_; }

 private:
  using Call = std::function<void()>;

  std::uint64_t time_calls(const Workload& work, std::span<const Operands> operands,
                           const Call& call, std::optional<std::uint64_t> iterations);

  Group& group_;
  Effort effort_;
  Memory memory_;
  std::vector<float> microseconds_;
  Method method_;
};

}  // namespace gloo_rocm::bench
