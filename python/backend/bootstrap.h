// Creates communicators, in a way that Ctrl-C can interrupt.
#pragma once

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

/// Runs `make` on a thread of its own, which is detached if the wait is interrupted.
Communicator make_interruptibly(std::function<Communicator()> make);

}  // namespace gloo_rocm::pytorch
