// Runs ranks' plans on symbols instead of numbers, and says what is wrong with them.
#pragma once

#include <map>
#include <string>

#include "tests/gloo_rocm/plan/contract.h"
#include "tests/gloo_rocm/plan/expressions.h"

namespace gloo_rocm {

/// By rank.
using Plans = std::map<int, Plan>;

/// The first fault of `plans`; empty if there is none.
///
/// With only some ranks' plans, what the others send is unknown. The rules of each plan and the
/// transfers between those ranks are still checked in full. Of their outputs, all must be written,
/// and whatever did not pass through another rank must be right.
std::string find_fault(const Plans& plans, const Goal& goal);

/// How all ranks' `plans` compute the root's first output. Throws their fault if they have one.
Tree reduction_of(const Plans& plans, const Goal& goal);

}  // namespace gloo_rocm
