// In which orders a reduction may take its inputs. See Request.
#pragma once

#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/reduce/rules.h"

namespace gloo_rocm {

/// A plain partial sum in the element's own type could overflow where the result does not.
constexpr Order loosest_order(DataType type, ReduceOp op) {
  if (op == ReduceOp::scaled_sum) return Order::by_level;
  if (op != ReduceOp::average) return Order::any;
  return is_narrow_float(type) ? Order::by_level : is_floating(type) ? Order::any : Order::by_rank;
}

/// The error of a partial sum weighs only as much as that sum, but the relative error of every
/// partial product goes into the result in full.
constexpr Order loosest_default(DataType type, ReduceOp op) {
  if (!is_narrow_float(type)) return Order::any;
  if (op == ReduceOp::sum) return Order::by_level;
  return op == ReduceOp::product ? Order::by_rank : Order::any;
}

}  // namespace gloo_rocm
