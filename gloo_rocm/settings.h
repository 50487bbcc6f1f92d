// A communicator's settings once options, environment variables and defaults have been merged.
#pragma once

#include <chrono>
#include <vector>

#include "gloo_rocm/options.h"
#include "support/endpoint.h"

namespace gloo_rocm {

/// The largest group. Plans and tile sizes are worked out for groups up to this size.
inline constexpr int kMaxRanks = 16384;

struct Settings {
  int rank = 0;
  int size = 1;
  Transport transport = Transport::automatic;
  std::chrono::milliseconds timeout = std::chrono::minutes(5);
  bool ordered = false;

  /// The addresses to listen on; empty for all of them.
  std::vector<Endpoint> addresses;
};

/// Everything but the store. Throws InvalidArgument, naming the option or variable at fault.
Settings resolve_settings(const Options& options);

}  // namespace gloo_rocm
