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
#include <utility>
#include <vector>

#include "tests/gloo_rocm/hip/fake/fake_runtime.h"

namespace gloo_rocm::fake {

/// What a stream is asked to do. Any part may be missing.
struct Command {
  std::function<void()> run{};
  std::function<bool()> may_start{};
  unsigned blocks = 0;
  std::function<void(unsigned)> run_block{};
};

/// Becomes true when a piece of work has ended. The runtime's mutex guards it.
using Ended = std::shared_ptr<bool>;

struct GraphNode {
  Command command;
  hipStream_t branch;             ///< The stream that it was captured on.
  std::set<std::size_t> parents;  ///< Indices of earlier nodes.
};

struct Capture {
  std::uint64_t id;
  hipStream_t origin;
  hipStreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  hipStreamCaptureStatus status = hipStreamCaptureStatusActive;
  std::vector<GraphNode> nodes{};
};

/// A place in a capture: whatever comes next depends on `parents`.
struct CapturePoint {
  std::shared_ptr<Capture> capture;  ///< Null outside a capture.
  std::set<std::size_t> parents;
};

}  // namespace gloo_rocm::fake

struct FakeStream {
  int device = 0;
  int priority = 0;
  bool is_destroyed = false;
  gloo_rocm::fake::CapturePoint point{};
};

struct FakeEvent {
  int device = 0;
  bool is_destroyed = false;
  gloo_rocm::fake::Ended ended{};  ///< Of its last record, unless that was captured.
  gloo_rocm::fake::CapturePoint point{};
};

namespace gloo_rocm::fake {

inline thread_local int current_device = 0;
inline thread_local hipStreamCaptureMode thread_mode = hipStreamCaptureModeGlobal;
inline thread_local hipError_t last_error = hipSuccess;

inline hipError_t fail(hipError_t error) {
  return last_error = error;
}

enum class MemoryKind : std::uint8_t { ordinary, fine_grained, uncached };

struct Allocation {
  std::size_t bytes = 0;
  std::shared_ptr<std::byte> contents;
  int device = -1;  ///< Pinned memory has none.
  MemoryKind kind = MemoryKind::ordinary;
  bool is_exported = false;
  bool is_mapping = false;
  bool is_registered = false;  ///< Other pinned memory has its contents at its address.
  std::uint32_t id = 0;
};

struct Work {
  hipStream_t stream;
  int device;
  std::uint64_t number;
  Command command;
  std::vector<Ended> prerequisites;
  Ended ended = std::make_shared<bool>(false);
  unsigned blocks_returned = 0;
  std::vector<std::jthread> blocks{};
};

/// A hardware queue, which runs its work in order. What does not tell queues apart is left zero.
struct QueueId {
  int device = 0;
  int priority = 0;
  hipStream_t stream = nullptr;
  hipStream_t branch = nullptr;

  auto operator<=>(const QueueId&) const = default;
};

struct Runtime {
  std::mutex mutex;
  std::condition_variable_any changed;
  Machine machine;
  Usage usage;
  bool is_broken = false;
  std::set<int> gpus_with_kernels;
  std::set<std::pair<int, int>> peer_access;  ///< From the first GPU to the second.
  std::function<void()> after_each_command;
  std::map<const std::byte*, Allocation> allocations;
  std::deque<FakeStream> streams;  ///< Never shrinks, so that the use of a destroyed stream shows.
  std::deque<FakeEvent> events;    ///< Never shrinks either.
  std::vector<std::shared_ptr<Capture>> captures;  ///< Those that have not ended.
  std::map<hipStream_t, std::size_t> pending;      ///< How much work each stream has queued.
  std::map<QueueId, std::deque<Work>> queues;      ///< Those that have work.
  std::uint64_t works = 0;
  std::uint64_t progress = 0;  ///< Counts whatever may let the head of a queue go on.
  std::uint32_t last_id = 0;
  std::mt19937 random{1};
  std::jthread gpu{[this](const std::stop_token& stop) { serve(stop); }};

  void serve(const std::stop_token& stop);

  /// Starts or finishes the work at the head of a queue, if it can. Returns whether it has ended.
  bool advance(Work& work, std::unique_lock<std::mutex>& lock);

  /// Queues a command even if the stream is being captured.
  Ended submit(hipStream_t stream, Command command, std::vector<Ended> prerequisites = {},
               hipStream_t branch = nullptr);

  /// Queues a command, or records it if the stream is being captured.
  hipError_t submit_or_record(hipStream_t stream, Command command);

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
hipError_t enqueue_command(hipStream_t stream, Command command);

/// The capture that a stream is part of, or null. Fails the test if the stream has been destroyed.
Capture* capture_of(hipStream_t stream);

/// Ruins a capture over a call that it does not allow.
inline hipError_t ruin(Capture& capture, hipError_t error) {
  capture.status = hipStreamCaptureStatusInvalidated;
  return fail(error);
}

void free_all_memory(bool keeps_pinned);

}  // namespace gloo_rocm::fake
