// Starting the ranks of a job on this host, and making sure that none outlives it.
#pragma once

#include <functional>

namespace gloo_rocm::bench {

/// Thrown in the parent when it is told to stop.
struct Interrupted {
  int signal;
};

/// Runs `body(rank)` in `ranks` child processes, and returns or throws once all have ended.
/// If `bind` is set and there are enough cores, each child gets an equal share of the cores.
///
/// The first failure ends the other ranks and is thrown here, as InvalidArgument if the child threw
/// that type, and otherwise as Error. Call launch() before this process starts a thread or touches
/// a GPU.
void launch(int ranks, bool bind, const std::function<void(int rank)>& body);

/// Whether launch() can give each of `ranks` its own core.
bool has_core_for_each(int ranks);

}  // namespace gloo_rocm::bench
