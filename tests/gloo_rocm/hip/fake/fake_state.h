// The state that the files of the fake runtime share.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <set>
#include <thread>

#include "tests/gloo_rocm/hip/fake/fake_runtime.h"

struct FakeStream {
  int device = 0;
  int priority = 0;
  bool is_destroyed = false;
  hipStreamCaptureStatus capture = hipStreamCaptureStatusNone;
  hipStreamCaptureMode capture_mode = hipStreamCaptureModeGlobal;
  std::thread::id capturing_thread{};
};

namespace gloo_rocm::fake {

inline thread_local int current_device = 0;
inline thread_local hipError_t last_error = hipSuccess;

inline hipError_t fail(hipError_t error) {
  return last_error = error;
}

enum class MemoryKind : std::uint8_t { ordinary, fine_grained, uncached };

struct Allocation {
  std::size_t bytes = 0;
  std::shared_ptr<std::byte> contents;
  int device = -1;  ///< Pinned memory has none, and its contents lie at its address.
  MemoryKind kind = MemoryKind::ordinary;
  bool is_exported = false;
  bool is_mapping = false;
  std::uint32_t id = 0;
};

struct Work {
  hipStream_t stream;
  int device;
  std::uint64_t number;
  std::function<void()> run;
  std::function<bool()> may_start;
};

struct Runtime {
  std::mutex mutex;
  std::condition_variable_any changed;
  Machine machine;
  Usage usage;
  bool is_broken = false;
  std::set<int> gpus_with_kernels;
  std::function<void()> after_each_command;
  std::map<const std::byte*, Allocation> allocations;
  std::deque<FakeStream> streams;  ///< Never shrinks, so that the use of a destroyed stream shows.
  std::deque<Work> queue;
  std::uint64_t works = 0;
  std::uint32_t last_id = 0;
  std::mt19937 random{1};
  std::jthread gpu{[this](const std::stop_token& stop) { serve(stop); }};

  void serve(const std::stop_token& stop);

  /// For the calls that are not allowed during a capture. Returns whether the calling thread has
  /// thereby ruined one.
  bool ruin_captures();
};

/// The runtime, locked for as long as this lives.
class Locked {
 public:
  Runtime* operator->() const { return &instance(); }
  void wait(const std::function<bool()>& condition) { instance().changed.wait(lock_, condition); }

 private:
  static Runtime& instance() {
    static Runtime runtime;
    return runtime;
  }
  std::unique_lock<std::mutex> lock_{instance().mutex};
};

/// Queues a launch, a copy or a fill.
void enqueue_command(hipStream_t stream, std::function<void()> work);

void free_all_memory(bool keeps_pinned);

}  // namespace gloo_rocm::fake
