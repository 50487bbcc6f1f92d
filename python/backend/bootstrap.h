// Creates communicators, in a way that Ctrl-C can interrupt.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <torch/csrc/distributed/c10d/Store.hpp>
#include <vector>

#include "gloo_rocm/communicator.h"

namespace gloo_rocm::pytorch {

/// The ranks meet in PyTorch's store, which is not kept, and then run `check`.
Communicator join_via_store(c10::intrusive_ptr<c10d::Store> store,
                            const gloo_rocm::Options& options,
                            const std::function<void(Communicator&)>& check);

/// Throws if the ranks pass different global ranks as their `own`, unless the list is empty.
void require_same_members(Communicator& communicator, const std::vector<std::uint64_t>& own);

/// The ranks of a new group tell each other their `own` global ranks through the store.
std::vector<std::uint64_t> exchange_global_ranks(c10::intrusive_ptr<c10d::Store> store, int rank,
                                                 int size, std::uint64_t own,
                                                 std::chrono::milliseconds timeout);

/// `ranks` as the global ranks of a group whose members come from anywhere. The result is empty if
/// they add nothing to the ranks in the group, or are from several jobs and so are not all
/// different.
std::vector<std::uint64_t> as_global_ranks(std::vector<std::uint64_t> ranks);

/// Runs `make` on a thread of its own, which is detached if the wait is interrupted.
Communicator make_interruptibly(std::function<Communicator()> make);

}  // namespace gloo_rocm::pytorch
