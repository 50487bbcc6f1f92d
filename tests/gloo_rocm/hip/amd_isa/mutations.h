// Changes that take one part of the synchronisation out of a kernel, and how tests use them.
#pragma once

#include <cstdint>
#include <functional>

#include <gtest/gtest.h>

#include "tests/gloo_rocm/hip/amd_isa/simulated_group.h"

namespace gloo_rocm::amd_isa {

/// Every wait for stores, and every write-back.
void drop_releases(Kernel& kernel);

/// The waits for stores that lead to a barrier. The thread that signals keeps its own release.
void drop_waits_before_barriers(Kernel& kernel);

void drop_write_backs(Kernel& kernel);
void drop_invalidations(Kernel& kernel);
void drop_barriers(Kernel& kernel);

/// The instructions with this mnemonic.
Mutation drop(std::string mnemonic);

/// Fences at system scope get device scope.
void narrow_fences(Kernel& kernel);

/// Loads lose the modifiers with which they bypass caches.
void cache_all_loads(Kernel& kernel);

inline bool does_l2_keep_pinned_memory(std::string_view target) {
  return cache_layout_of(target).l2.pinned != Scope::none;
}

/// Changes nothing, but throws a Fault if a store or a barrier follows a write-back without a wait.
/// Several releases of clang leave out that wait where they see no other access under way.
void require_waits_after_write_backs(Kernel& kernel);

/// Runs some kernels, and says whether their results are right.
using Scenario = std::function<testing::AssertionResult(const Conditions&)>;

/// Whether the scenario's results are right with each of a fixed set of seeds. A mutation is
/// tried with the same seeds, so whatever it shows would also fail the test of the real code.
testing::AssertionResult is_always_right(const Scenario& scenario, Conditions conditions);

}  // namespace gloo_rocm::amd_isa
