// The last collectives of this process, for PyTorch's flight recorder.
//
// Before 2.15, PyTorch's recorder has no entrance for other backends. So the calls are kept here,
// and gloo_rocm/_flight_recorder.py adds them to PyTorch's dumps.
#pragma once

#include <c10/util/SmallVector.h>
#include <pybind11/pybind11.h>
#include <torch/csrc/profiler/combined_traceback.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <vector>

#include "python/backend/call_queues.h"
#include "python/backend/callback_order.h"
#include "python/backend/group_name.h"

namespace gloo_rocm::pytorch {

/// How a call is started.
struct CallStart {
  CallerTag tag;
  std::uint64_t sequence;  ///< Counts the group's collectives with this tag.
  std::chrono::milliseconds timeout;
};

class FlightRecorder;

/// A group in the recorder. It lasts as long as the group, or as one of its recorded calls.
struct RecordedGroup {
  FlightRecorder& recorder;
  const std::uint64_t id;
  const int size;
  const std::shared_ptr<const GroupName> name;
  std::atomic<std::uint64_t> last_sequence = 0;  ///< Of the calls outside callbacks.
};

/// One collective. It holds no tensor.
class RecordedCall {
 public:
  enum class Outcome : std::uint8_t { succeeded, failed, refused };

  /// For a call that the host drives, or that has been refused.
  void end(Outcome outcome, std::optional<float> milliseconds = std::nullopt);

  /// For a queued call, whose end only a dump asks the GPU about.
  void end_at(Completion::Pointer completion);

 private:
  friend FlightRecorder;

  std::shared_ptr<RecordedGroup> group_;
  c10d::OpType type_{};
  CallStart start_{};
  std::uint64_t number_ = 0;
  std::int64_t created_ns_ = 0;
  std::shared_ptr<torch::CapturedTraceback> stack_;
  std::thread::id thread_;
  std::array<char, 16> thread_name_{};
  std::size_t inputs_ = 0;
  c10::SmallVector<std::int64_t, 12> tensors_;  // For each: its dtype, its dim(), and its sizes.

  std::mutex mutex_;
  std::int64_t ended_ns_ = 0;
  Outcome outcome_ = Outcome::succeeded;
  std::optional<float> milliseconds_;
  Completion::Pointer completion_;
};

/// Thread-safe.
class FlightRecorder {
 public:
  /// Has the groups that are made from now on recorded, in a buffer of this size unless PyTorch's
  /// variables give another.
  static void enable(int default_size);

  /// Null if the group is not to be recorded.
  static std::shared_ptr<RecordedGroup> add_group(std::uint64_t id, int size,
                                                  std::shared_ptr<const GroupName> name);

  /// It takes the GIL to read the caller's stack.
  static std::shared_ptr<RecordedCall> add_call(const std::shared_ptr<RecordedGroup>& group,
                                                c10d::OpType type, const CallStart& start,
                                                at::TensorList inputs, at::TensorList outputs);

  /// These need the GIL. _backend.pyi describes their results.
  static pybind11::list groups();
  static pybind11::list calls(bool with_stacks);

 private:
  static FlightRecorder& of_this_process();
  static pybind11::dict describe(RecordedCall& call);

  std::mutex mutex_;
  std::vector<std::weak_ptr<RecordedGroup>> groups_;
  std::size_t capacity_ = 0;  // Set by the first group that is recorded.
  bool has_cpp_stacks_ = false;
  std::vector<std::shared_ptr<RecordedCall>> calls_;  // Call n is at n modulo the capacity.
  std::uint64_t count_ = 0;
};

}  // namespace gloo_rocm::pytorch
