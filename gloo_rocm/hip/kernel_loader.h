// Loads the kernels onto a GPU before their first launch, on a thread of its own.
//
// A runtime would otherwise load a kernel inside the launch. CUDA then waits for all work on the
// GPU, and HIP may have to compile SPIR-V. No timeout could fire meanwhile.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>

#include "gloo_rocm/hip/kernels.h"
#include "gloo_rocm/hip/resources.h"
#include "support/thread.h"

namespace gloo_rocm {

/// Thread-safe. Its destructor waits for the loading.
class KernelLoader {
 public:
  explicit KernelLoader(int device) : device_(device) {}
  KernelLoader(const KernelLoader&) = delete;
  KernelLoader& operator=(const KernelLoader&) = delete;
  ~KernelLoader() {
    if (thread_.joinable()) thread_.join();
  }

  /// Starts the loading if it has not started, and returns whether it has ended.
  bool poll() {
    if (stage_ == Stage::joined) return true;
    const std::lock_guard lock(mutex_);
    if (stage_ == Stage::ended) {
      thread_.join();
      stage_ = Stage::joined;
    } else if (stage_ == Stage::pending && !thread_.joinable()) {
      thread_ = start_thread("gloo_rocm load", [this] { load(), stage_ = Stage::ended; });
    }
    return stage_ == Stage::joined;
  }

  /// Meanwhile any other call of the runtime may block.
  bool is_loading() {
    if (stage_ != Stage::pending) return false;
    const std::lock_guard lock(mutex_);
    return thread_.joinable();
  }

 private:
  enum class Stage : std::uint8_t { pending, ended, joined };

  // A kernel that cannot be loaded is reported by its launch, which tries again.
  void load() const noexcept {
    if (hipSetDevice(device_) != hipSuccess) return;
    const RelaxedCapture relaxed;
    load_kernels();
  }

  const int device_;
  std::atomic<Stage> stage_ = Stage::pending;
  std::mutex mutex_;
  std::thread thread_;
};

}  // namespace gloo_rocm
