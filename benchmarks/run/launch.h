// Starting the ranks of a job on this host, and making sure that none outlives it.
#pragma once

#include <functional>

namespace gloo_rocm::bench {

/// Thrown in the parent when it is told to stop.
struct Interrupted {
  int signal;
};

struct LaunchOptions {
  int ranks = 1;

  /// Whether each rank gets an equal share of the cores, if there are enough.
  bool bind = false;

  /// Whether the ranks are threads of one child process, instead of a child process each.
  bool as_threads = false;
};

/// Runs `body(rank)` for every rank, and returns or throws once all ranks have ended. `body`
/// returns 0 or kExitFinding, and the greatest of these codes is the result.
///
/// The first failure ends the other ranks and is thrown here, as InvalidArgument if the child threw
/// that type, and otherwise as Error. Call launch() before this process starts a thread or touches
/// a GPU.
int launch(const LaunchOptions& options, const std::function<int(int rank)>& body);

/// Whether launch() can give each of `ranks` its own core.
bool has_core_for_each(int ranks);

}  // namespace gloo_rocm::bench
