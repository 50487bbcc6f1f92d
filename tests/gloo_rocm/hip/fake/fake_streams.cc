// The fake runtime's streams and hardware queues.

#include <algorithm>
#include <chrono>
#include <utility>

#include <gtest/gtest.h>

#include "tests/gloo_rocm/hip/fake/fake_state.h"

namespace gloo_rocm::fake {
namespace {

QueueId queue_of(const Machine& machine, hipStream_t stream, hipStream_t branch) {
  if (machine.has_one_queue) return {current_device};
  if (machine.has_one_queue_per_priority)
    return {current_device, stream != nullptr ? stream->priority : 0};
  return {current_device, 0, stream, branch};
}

// No mode allows asking for the progress of a stream that is being captured.
hipError_t allow_query(const Locked& runtime, hipStream_t stream) {
  if (Capture* capture = capture_of(stream))
    return ruin(*capture, hipErrorStreamCaptureUnsupported);
  return runtime->ruin_captures() ? fail(hipErrorStreamCaptureUnsupported) : hipSuccess;
}

template <class Word>
std::atomic_ref<Word> word_at(void* address) {
  return std::atomic_ref(*reinterpret_cast<Word*>(resolve(address, sizeof(Word))));
}

template <class Word>
hipError_t write_value(hipStream_t stream, void* word, Word value) {
  Locked()->submit(stream, {[=] { word_at<Word>(word).store(value); }});
  return hipSuccess;
}

}  // namespace

void Runtime::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex);
  while (!stop.stop_requested()) {
    const std::uint64_t seen = progress;
    std::vector<decltype(queues)::iterator> order;
    for (auto queue = queues.begin(); queue != queues.end(); ++queue) order.push_back(queue);
    std::ranges::shuffle(order, random);

    bool must_poll = false;
    for (const auto queue : order) {
      Work& work = queue->second.front();
      must_poll = must_poll || work.command.may_start;
      if (!advance(work, lock)) continue;
      *work.ended = true;
      if (--pending[work.stream] == 0) pending.erase(work.stream);
      queue->second.pop_front();
      if (queue->second.empty()) queues.erase(queue);
      ++progress;
      changed.notify_all();
      break;
    }
    const auto has_progressed = [&] { return progress != seen; };
    if (must_poll) {
      changed.wait_for(lock, stop, std::chrono::microseconds(50), has_progressed);
    } else {
      changed.wait(lock, stop, has_progressed);
    }
  }
}

bool Runtime::advance(Work& work, std::unique_lock<std::mutex>& lock) {
  const Command& command = work.command;
  if (!work.blocks.empty()) return work.blocks_returned == command.blocks;
  if (is_broken) return true;
  if (!std::ranges::all_of(work.prerequisites, [](const Ended& ended) { return *ended; }))
    return false;

  lock.unlock();
  const bool may_start = !command.may_start || command.may_start();
  if (may_start && command.run) command.run();
  for (unsigned block = 0; may_start && block < command.blocks; ++block) {
    work.blocks.emplace_back([this, &work, block] {
      current_device = work.device;
      work.command.run_block(block);
      const std::scoped_lock returning(mutex);
      if (++work.blocks_returned < work.command.blocks) return;
      ++progress;
      changed.notify_all();
    });
  }
  lock.lock();
  return may_start && command.blocks == 0;
}

Ended Runtime::submit(hipStream_t stream, Command command, std::vector<Ended> prerequisites,
                      hipStream_t branch) {
  EXPECT_TRUE(stream == nullptr || stream->device == current_device) << "a stream of another GPU";
  EXPECT_FALSE(stream != nullptr && stream->is_destroyed) << "HIP touches a destroyed stream";
  std::deque<Work>& queue = queues[queue_of(machine, stream, branch)];
  queue.push_back({stream, current_device, works++, std::move(command), std::move(prerequisites)});
  ++pending[stream];
  if (queue.size() == 1) {
    ++progress;
    changed.notify_all();
  }
  return queue.back().ended;
}

void enqueue(hipStream_t stream, std::function<void()> work, std::function<bool()> may_start) {
  EXPECT_EQ(Locked()->submit_or_record(stream, {std::move(work), std::move(may_start)}),
            hipSuccess);
}

void after_each_command(std::function<void()> action) {
  Locked()->after_each_command = std::move(action);
}

hipError_t enqueue_command(hipStream_t stream, Command command) {
  const hipError_t status = Locked()->submit_or_record(stream, std::move(command));
  if (const auto action = Locked()->after_each_command) action();
  return status;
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
  EXPECT_EQ(capture_of(stream), nullptr) << "a stream is destroyed while it is being captured";
  stream->is_destroyed = true;
  --runtime->usage.streams;
  return hipSuccess;
}

hipError_t hipStreamQuery(hipStream_t stream) {
  const Locked runtime;
  if (const hipError_t status = allow_query(runtime, stream)) return status;
  if (runtime->is_broken) return fail(hipErrorLaunchFailure);
  return runtime->pending.contains(stream) ? fail(hipErrorNotReady) : hipSuccess;
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  Locked runtime;
  if (const hipError_t status = allow_query(runtime, stream)) return status;
  runtime.wait([&] { return !runtime->pending.contains(stream); });
  return runtime->is_broken ? fail(hipErrorLaunchFailure) : hipSuccess;
}

// In HIP, neither writing a value nor waiting for a value asks whether the stream is being
// captured. CUDA, under which processes take turns, does capture the wait.
hipError_t hipStreamWriteValue32(hipStream_t stream, void* word, std::uint32_t value,
                                 unsigned /*flags*/) {
  return write_value(stream, word, value);
}

hipError_t hipStreamWriteValue64(hipStream_t stream, void* word, std::uint64_t value,
                                 unsigned /*flags*/) {
  return write_value(stream, word, value);
}

hipError_t hipStreamWaitValue64(hipStream_t stream, void* word, std::uint64_t value, unsigned flags,
                                std::uint64_t mask) {
  if (flags != hipStreamWaitValueGte) return fail(hipErrorInvalidValue);
  Command wait{.may_start = [=] { return (word_at<std::uint64_t>(word).load() & mask) >= value; }};
  const Locked runtime;
  if (runtime->machine.is_time_sliced) return runtime->submit_or_record(stream, std::move(wait));
  runtime->submit(stream, std::move(wait));
  return hipSuccess;
}
