// The fake runtime's streams, hardware queues and graph captures.

#include <algorithm>
#include <chrono>
#include <utility>

#include <gtest/gtest.h>

#include "tests/gloo_rocm/hip/fake/fake_state.h"

namespace gloo_rocm::fake {
namespace {

thread_local hipStreamCaptureMode thread_mode = hipStreamCaptureModeGlobal;

void require_alive(const Locked& /*runtime*/, hipStream_t stream) {
  EXPECT_FALSE(stream != nullptr && stream->is_destroyed) << "HIP touches a destroyed stream";
}

bool has_work(const Locked& runtime, hipStream_t stream) {
  return std::ranges::count(runtime->queue, stream, &Work::stream) > 0;
}

bool share_a_queue(const Machine& machine, const Work& first, const Work& second) {
  if (first.device != second.device) return false;
  hipStream_t a = first.stream;
  hipStream_t b = second.stream;
  const auto priority = [](hipStream_t stream) { return stream != nullptr ? stream->priority : 0; };
  return a == b || machine.has_one_queue ||
         (machine.has_one_queue_per_priority && priority(a) == priority(b));
}

}  // namespace

void Runtime::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex);
  while (changed.wait(lock, stop, [this] { return !queue.empty(); }) && !stop.stop_requested()) {
    const Work& drawn = queue[random() % queue.size()];
    const Work work = *std::ranges::find_if(
        queue, [&](const Work& each) { return share_a_queue(machine, each, drawn); });
    if (!is_broken) {
      lock.unlock();
      const bool may_start = !work.may_start || work.may_start();
      may_start ? work.run() : std::this_thread::sleep_for(std::chrono::microseconds(50));
      lock.lock();
      if (!may_start) continue;
    }
    queue.erase(std::ranges::find(queue, work.number, &Work::number));
    changed.notify_all();
  }
}

bool Runtime::ruin_captures() {
  if (thread_mode == hipStreamCaptureModeRelaxed) return false;
  bool has_ruined = false;
  for (FakeStream& stream : streams) {
    if (stream.capture == hipStreamCaptureStatusNone) continue;
    if (stream.capture_mode != hipStreamCaptureModeGlobal &&
        stream.capturing_thread != std::this_thread::get_id())
      continue;
    stream.capture = hipStreamCaptureStatusInvalidated;
    has_ruined = true;
  }
  return has_ruined;
}

void enqueue(hipStream_t stream, std::function<void()> work, std::function<bool()> may_start) {
  EXPECT_TRUE(stream == nullptr || stream->device == current_device) << "a stream of another GPU";
  const Locked runtime;
  require_alive(runtime, stream);
  runtime->queue.push_back(
      {stream, current_device, runtime->works++, std::move(work), std::move(may_start)});
  runtime->changed.notify_all();
}

void after_each_command(std::function<void()> action) {
  Locked()->after_each_command = std::move(action);
}

void enqueue_command(hipStream_t stream, std::function<void()> work) {
  enqueue(stream, std::move(work));
  if (const auto action = Locked()->after_each_command) action();
}

}  // namespace gloo_rocm::fake

using namespace gloo_rocm::fake;  // NOLINT(google-build-using-namespace)

hipError_t hipDeviceGetStreamPriorityRange(int* lowest, int* highest) {
  *lowest = 1;
  *highest = -1;
  return hipSuccess;
}

hipError_t hipStreamCreateWithPriority(hipStream_t* stream, unsigned flags, int priority) {
  if (flags != hipStreamNonBlocking) return fail(hipErrorInvalidValue);
  const Locked runtime;
  *stream = &runtime->streams.emplace_back(FakeStream{current_device, priority});
  ++runtime->usage.streams;
  return hipSuccess;
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  return hipStreamCreateWithPriority(stream, flags, 0);
}

// Work that is still queued goes on.
hipError_t hipStreamDestroy(hipStream_t stream) {
  const Locked runtime;
  require_alive(runtime, stream);
  stream->is_destroyed = true;
  --runtime->usage.streams;
  return hipSuccess;
}

hipError_t hipStreamQuery(hipStream_t stream) {
  const Locked runtime;
  require_alive(runtime, stream);
  if (runtime->ruin_captures()) return fail(hipErrorStreamCaptureUnsupported);
  if (runtime->is_broken) return fail(hipErrorLaunchFailure);
  return has_work(runtime, stream) ? fail(hipErrorNotReady) : hipSuccess;
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  Locked runtime;
  require_alive(runtime, stream);
  if (runtime->ruin_captures()) return fail(hipErrorStreamCaptureUnsupported);
  runtime.wait([&] { return !has_work(runtime, stream); });
  return runtime->is_broken ? fail(hipErrorLaunchFailure) : hipSuccess;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  std::swap(*mode, thread_mode);
  return hipSuccess;
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  const Locked runtime;
  stream->capture = hipStreamCaptureStatusActive;
  stream->capture_mode = mode;
  stream->capturing_thread = std::this_thread::get_id();
  return hipSuccess;
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  const Locked runtime;
  *graph = nullptr;
  return std::exchange(stream->capture, hipStreamCaptureStatusNone) == hipStreamCaptureStatusActive
             ? hipSuccess
             : fail(hipErrorStreamCaptureInvalidated);
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
  const Locked runtime;
  require_alive(runtime, stream);
  *status = stream->capture;
  return hipSuccess;
}
