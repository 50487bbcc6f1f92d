// Making communicators, in a way that Ctrl-C can interrupt.
#pragma once

#include <cstdint>
#include <functional>
#include <torch/csrc/distributed/c10d/Store.hpp>
#include <vector>

#include "gloo_rocm/communicator.h"

namespace gloo_rocm::pytorch {

/// The ranks meet in PyTorch's store, which is not kept. Throws if they differ in `global_ranks`,
/// unless that is empty.
Communicator join_through(c10::intrusive_ptr<c10d::Store> store, const gloo_rocm::Options& options,
                          const std::vector<std::uint64_t>& global_ranks);

/// Runs `make` on a thread of its own, which is left to itself if the wait is interrupted.
Communicator make_interruptibly(std::function<Communicator()> make);

}  // namespace gloo_rocm::pytorch
