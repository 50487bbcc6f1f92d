// The layout of ncclCollConfig_t, which later releases pass to a collective.
#pragma once

#include <cstddef>
#include <cstdint>

#include "rccl/errors.h"

namespace gloo_rocm::rccl {

struct CollConfig {
  /// Hints are ignored. Throws for what a program may rely on.
  void check() const {
    if (magic != NCCL_API_MAGIC)
      throw InvalidArgument("the config has not been set to NCCL_COLLCONFIG_INITIALIZER");
    if (size >= offsetof(CollConfig, policy) && algorithms != nullptr && *algorithms != '\0' &&
        are_algorithms_forced != 0)
      throw UsageError("the config's algSelection names algorithms that gloo_rocm does not have");
    if (size >= sizeof *this && launch_event != nullptr)
      throw UsageError("the config's launchCompletionEvent is not supported");
  }

  std::size_t size;
  unsigned magic;
  unsigned version;
  void* extensions;
  int block_hints[4];
  const char* algorithms;
  int are_algorithms_forced;
  int policy;
  std::uint64_t profiler_tag;
  void* launch_event;
};

}  // namespace gloo_rocm::rccl
