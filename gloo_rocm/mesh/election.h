// Agreeing on the survivors of a group, though ranks may die or be cut off meanwhile.
//
// The lowest rank that is shrinking runs the ballots, and the others wait for its decision. If it
// dies, the next takes over and keeps what may have been decided already. A ballot needs a majority
// of the ranks that are not proven dead, so two sides of a partition cannot both hold one.
#pragma once

#include <chrono>
#include <vector>

#include "gloo_rocm/mesh/switchboard.h"

namespace gloo_rocm {

/// Blocks, and returns the members in ascending order. They need not include this rank. It waits
/// for ranks to come until the `timeout`, but only briefly for those that are `late` already.
/// Throws Failure.
std::vector<int> elect_survivors(Switchboard& switchboard, const Directory& directory,
                                 std::chrono::milliseconds timeout, const std::vector<int>& late);

/// Blocks until all `members` have come for the group at `path`. Throws Failure.
void await_members(Switchboard& switchboard, const Directory& directory, const std::string& path,
                   const std::vector<int>& members, std::chrono::milliseconds timeout);

}  // namespace gloo_rocm
