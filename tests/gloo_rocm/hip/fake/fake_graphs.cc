// The fake runtime's captures and graphs, and its events, which fork and join captures.

#include <algorithm>
#include <utility>

#include <gtest/gtest.h>

#include "tests/gloo_rocm/hip/fake/fake_state.h"

struct FakeGraph {
  std::vector<gloo_rocm::fake::GraphNode> nodes;
};

struct FakeGraphExec {
  FakeGraph graph;
};

namespace gloo_rocm::fake {
namespace {

// Whether every node leads to the end of the stream on which the capture began.
bool is_joined(const Capture& capture) {
  std::set<std::size_t> awaited = capture.origin->point.parents;
  for (const GraphNode& node : capture.nodes)
    awaited.insert(node.parents.begin(), node.parents.end());
  return awaited.size() == capture.nodes.size();
}

// A random order in which each node comes after its parents.
std::vector<std::size_t> draw_order(const std::vector<GraphNode>& nodes, std::mt19937& random) {
  std::vector<std::vector<std::size_t>> children(nodes.size());
  std::vector<std::size_t> parents_left;
  std::vector<std::size_t> ready;
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    for (const std::size_t parent : nodes[node].parents) children[parent].push_back(node);
    parents_left.push_back(nodes[node].parents.size());
    if (parents_left.back() == 0) ready.push_back(node);
  }
  std::vector<std::size_t> order;
  while (!ready.empty()) {
    std::swap(ready[random() % ready.size()], ready.back());
    order.push_back(ready.back());
    ready.pop_back();
    for (const std::size_t child : children[order.back()]) {
      if (--parents_left[child] == 0) ready.push_back(child);
    }
  }
  return order;
}

void require_alive(hipEvent_t event) {
  EXPECT_FALSE(event->is_destroyed) << "HIP touches a destroyed event";
}

}  // namespace

Capture* capture_of(hipStream_t stream) {
  if (stream == nullptr) return nullptr;
  EXPECT_FALSE(stream->is_destroyed) << "HIP touches a destroyed stream";
  Capture* capture = stream->point.capture.get();
  return capture != nullptr && capture->status != hipStreamCaptureStatusNone ? capture : nullptr;
}

bool Runtime::ruin_captures() {
  if (thread_mode == hipStreamCaptureModeRelaxed) return false;
  bool has_ruined = false;
  for (const auto& capture : captures) {
    const bool is_own = capture->thread == std::this_thread::get_id();
    if (capture->mode == hipStreamCaptureModeRelaxed) continue;
    if (capture->mode == hipStreamCaptureModeThreadLocal && !is_own) continue;
    capture->status = hipStreamCaptureStatusInvalidated;
    has_ruined = true;
  }
  return has_ruined;
}

hipError_t Runtime::submit_or_record(hipStream_t stream, Command command) {
  Capture* capture = capture_of(stream);
  if (capture == nullptr) {
    submit(stream, std::move(command));
    return hipSuccess;
  }
  if (capture->status != hipStreamCaptureStatusActive)
    return fail(hipErrorStreamCaptureInvalidated);
  EXPECT_EQ(stream->device, current_device) << "a stream of another GPU";
  capture->nodes.push_back({std::move(command), stream, stream->point.parents});
  stream->point.parents = {capture->nodes.size() - 1};
  return hipSuccess;
}

}  // namespace gloo_rocm::fake

using namespace gloo_rocm::fake;  // NOLINT(google-build-using-namespace)

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  std::swap(*mode, thread_mode);
  return hipSuccess;
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  const Locked runtime;
  if (stream == nullptr) return fail(hipErrorStreamCaptureUnsupported);
  if (capture_of(stream) != nullptr) return fail(hipErrorIllegalState);
  stream->point = {std::make_shared<Capture>(Capture{++runtime->last_id, stream, mode}), {}};
  ++runtime->usage.captures;
  runtime->captures.push_back(stream->point.capture);
  return hipSuccess;
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  const Locked runtime;
  *graph = nullptr;
  Capture* capture = capture_of(stream);
  if (capture == nullptr || capture->origin != stream) return fail(hipErrorIllegalState);
  std::erase(runtime->captures, stream->point.capture);
  const bool has_joined = is_joined(*capture);
  std::vector<GraphNode> nodes = std::move(capture->nodes);
  if (std::exchange(capture->status, hipStreamCaptureStatusNone) != hipStreamCaptureStatusActive)
    return fail(hipErrorStreamCaptureInvalidated);
  if (!has_joined) return fail(hipErrorStreamCaptureUnjoined);
  *graph = new FakeGraph{std::move(nodes)};
  return hipSuccess;
}

hipError_t hipStreamGetCaptureInfo(hipStream_t stream, hipStreamCaptureStatus* status,
                                   unsigned long long* id) {
  const Locked runtime;
  const Capture* capture = capture_of(stream);
  *status = capture != nullptr ? capture->status : hipStreamCaptureStatusNone;
  if (id != nullptr && *status == hipStreamCaptureStatusActive) *id = capture->id;
  return hipSuccess;
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
  return hipStreamGetCaptureInfo(stream, status, nullptr);
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* executable, hipGraph_t graph,
                                        unsigned long long flags) {
  if (graph == nullptr || flags != 0) return fail(hipErrorInvalidValue);
  *executable = new FakeGraphExec{*graph};
  return hipSuccess;
}

// Each branch is like a stream of its own, which forks from `stream` and joins it again.
hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t stream) {
  const Locked runtime;
  if (Capture* capture = capture_of(stream))
    return ruin(*capture, hipErrorStreamCaptureUnsupported);
  const std::vector<GraphNode>& nodes = executable->graph.nodes;
  const Ended fork = runtime->submit(stream, {});
  std::vector<Ended> ended(nodes.size());
  for (const std::size_t index : draw_order(nodes, runtime->random)) {
    const GraphNode& node = nodes[index];
    std::vector prerequisites{fork};
    for (const std::size_t parent : node.parents) prerequisites.push_back(ended[parent]);
    ended[index] = runtime->submit(stream, node.command, std::move(prerequisites), node.branch);
  }
  runtime->submit(stream, {}, std::move(ended));
  return hipSuccess;
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
  delete graph;
  return hipSuccess;
}

// Replays that are still queued go on.
hipError_t hipGraphExecDestroy(hipGraphExec_t executable) {
  delete executable;
  return hipSuccess;
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  if (flags != hipEventDisableTiming) return fail(hipErrorInvalidValue);
  const Locked runtime;
  *event = &runtime->events.emplace_back(FakeEvent{current_device});
  ++runtime->usage.events;
  return hipSuccess;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  const Locked runtime;
  require_alive(event);
  if (event->device != (stream != nullptr ? stream->device : current_device))
    return fail(hipErrorInvalidValue);
  const bool is_captured = capture_of(stream) != nullptr;
  event->point = is_captured ? stream->point : CapturePoint{};
  event->ended = is_captured ? nullptr : runtime->submit(stream, {});
  return hipSuccess;
}

// It waits for the event's last record so far. No wait leads into or out of a capture, except that
// a stream joins the capture in which the event was recorded.
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
  const Locked runtime;
  require_alive(event);
  Capture* own = capture_of(stream);
  const Capture* recorded_in = event->point.capture.get();
  if (flags != 0) return fail(hipErrorInvalidValue);
  if (recorded_in == nullptr && event->ended == nullptr) return hipSuccess;
  if (own != nullptr && own != recorded_in) return ruin(*own, hipErrorStreamCaptureIsolation);
  if (recorded_in == nullptr) {
    runtime->submit(stream, {}, {event->ended});
  } else if (recorded_in->status != hipStreamCaptureStatusActive || stream == nullptr) {
    return fail(hipErrorInvalidValue);
  } else if (own == nullptr) {
    stream->point = event->point;
  } else {
    stream->point.parents.insert(event->point.parents.begin(), event->point.parents.end());
  }
  return hipSuccess;
}

// Waits that are still queued go on.
hipError_t hipEventDestroy(hipEvent_t event) {
  const Locked runtime;
  require_alive(event);
  *event = {.is_destroyed = true};
  --runtime->usage.events;
  return hipSuccess;
}
