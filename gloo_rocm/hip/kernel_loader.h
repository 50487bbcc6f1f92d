// Loads the kernels onto a GPU before their first launch, on a thread of its own.
//
// A runtime would otherwise load a kernel inside the launch. CUDA then waits for all work on the
// GPU, and HIP may have to compile SPIR-V. No timeout could fire meanwhile.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "gloo_rocm/hip/background_thread.h"
#include "gloo_rocm/hip/kernels.h"
#include "gloo_rocm/hip/resources.h"

namespace gloo_rocm {

/// Thread-safe. A kernel that cannot be loaded is reported by its launch, which tries again.
class KernelLoader {
 public:
  explicit KernelLoader(int device) : device_(device) {}

  /// Starts the loading if it has not started, and returns whether it has ended.
  bool poll() {
    if (has_ended_) return true;
    const std::lock_guard lock(mutex_);
    if (!thread_) thread_.emplace("gloo_rocm load", [device = device_] { load(device); });
    return has_ended_ = thread_->join_within({});
  }

  /// Meanwhile any other call of the runtime may block.
  bool is_loading() {
    const std::lock_guard lock(mutex_);
    return thread_ && !thread_->join_within({});
  }

 private:
  static void load(int device) {
    if (hipSetDevice(device) != hipSuccess) return;
    const RelaxedCapture relaxed;
    load_kernels();
  }

  const int device_;
  std::atomic<bool> has_ended_ = false;
  std::mutex mutex_;
  std::optional<BackgroundThread> thread_;
};

}  // namespace gloo_rocm
