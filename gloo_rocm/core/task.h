// What a job's combines compute.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

#include "gloo_rocm/core/schedule.h"
#include "gloo_rocm/reduce/rules.h"
#include "gloo_rocm/reduction.h"

namespace gloo_rocm {

/// An average or a scaled sum is a plain sum until its last combine. In a plan that counts inputs,
/// a partial sum is stored divided by a power of two, so that it is about as large as its inputs:
/// the sum itself could overflow a narrow type, and its share of the average could underflow.
struct Arithmetic {
  DataType type = DataType::uint8;
  ReduceOp op = ReduceOp::sum;
  int inputs = 1;
  double factor = 1;
  const Reduction::Function* function = nullptr;

  /// What one combine asks of a kernel.
  struct Kernel {
    ReduceOp op;
    Scaling scaling{};
  };

  bool scales() const { return op == ReduceOp::scaled_sum || op == ReduceOp::average; }

  bool is_copy(const Schedule::Combine& combine) const {
    const bool changes_one = op == ReduceOp::scaled_sum || (scales() && inputs > 1);
    return combine.sources.size() == 1 && !(combine.is_last && changes_one);
  }

  Kernel kernel_for(const Schedule::Combine& combine) const {
    return scales() ? scaling_kernel(combine.is_last, combine.inputs) : Kernel{op};
  }

  Kernel scaling_kernel(bool is_last, std::span<const int> counts) const {
    Scaling scaling;
    if (is_last && op == ReduceOp::average) scaling.divisor = inputs;
    if (is_last && op == ReduceOp::scaled_sum) scaling.factor = factor;
    if (counts.empty()) return {is_last ? op : ReduceOp::sum, scaling};
    if (!is_last)
      scaling.factor = std::ldexp(1, -exponent_of(std::reduce(counts.begin(), counts.end())));
    for (int source = 0; source < std::ssize(counts); ++source) {
      if (counts[source] > 1) scaling.set_exponent(source, exponent_of(counts[source]));
    }
    return {ReduceOp::scaled_sum, scaling};
  }

 private:
  // A partial sum is not made smaller than the factor will make it in the end.
  int exponent_of(int count) const {
    const int exponent = static_cast<int>(std::bit_width(static_cast<unsigned>(count - 1)));
    if (op == ReduceOp::average || !std::isnormal(factor)) return exponent;
    return std::clamp(-std::ilogb(factor), 0, exponent);
  }
};

}  // namespace gloo_rocm
