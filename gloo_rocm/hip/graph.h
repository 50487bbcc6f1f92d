// Graphs: whether a stream is being captured, and captures for tools that link no GPU runtime.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>

#include "gloo_rocm/hip/resources.h"
#include "support/destroy.h"

namespace gloo_rocm {

/// The ID of the capture that `stream` is in. The default stream cannot be captured, and asking
/// about it may ruin another stream's capture.
inline std::optional<std::uint64_t> capture_of(hipStream_t stream) {
  hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
  unsigned long long id = 0;  // NOLINT(google-runtime-int): the runtime's type.
  if (stream != nullptr)
    check(hipStreamGetCaptureInfo(stream, &status, &id), "query the buffer's stream");
  if (status == hipStreamCaptureStatusNone) return std::nullopt;
  return id;
}

/// Returns a function that queues one replay on `stream`. Other threads may capture meanwhile.
inline std::function<void()> capture_graph(int device, hipStream_t stream,
                                           const std::function<void()>& body) {
  const CurrentDevice current(device);
  check(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal), "begin a capture");
  std::exception_ptr error;
  try {
    body();
  } catch (...) {
    error = std::current_exception();
  }
  hipGraph_t captured = nullptr;
  const hipError_t status = hipStreamEndCapture(stream, &captured);
  const std::unique_ptr<std::remove_pointer_t<hipGraph_t>, Destroy<hipGraphDestroy>> graph(
      captured);
  if (error) std::rethrow_exception(error);
  check(status, "capture a graph");

  hipGraphExec_t made = nullptr;
  check(hipGraphInstantiateWithFlags(&made, graph.get(), 0), "instantiate a graph");
  const std::shared_ptr<std::remove_pointer_t<hipGraphExec_t>> executable(
      made, Destroy<hipGraphExecDestroy>());
  return [device, stream, executable] {
    const CurrentDevice launching(device);
    check(hipGraphLaunch(executable.get(), stream), "replay a graph");
  };
}

}  // namespace gloo_rocm
