// What a program sets through ncclConfig_t and RCCL's environment variables.
#pragma once

#include <optional>
#include <string>

#include "gloo_rocm/options.h"
#include "rccl/include/rccl/rccl.h"

namespace gloo_rocm::rccl {

struct Config {
  bool is_blocking = true;
  std::string name{};

  /// This config, with the fields that `given` sets. It may be null, or of any release of RCCL.
  /// Throws InvalidArgument.
  Config with(const ncclConfig_t* given) const;
};

/// The options for a start, but for its rank and size. It also sets the level of the log.
Options start_options();

/// The options for every call of a new communicator.
CallOptions call_options();

/// The URL of the store at NCCL_COMM_ID, if that is set.
std::optional<std::string> fixed_store();

bool is_log_wanted();

}  // namespace gloo_rocm::rccl
