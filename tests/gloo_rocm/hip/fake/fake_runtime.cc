// The fake runtime's machine: its GPUs, its errors and its resets.

#include "tests/gloo_rocm/hip/fake/fake_runtime.h"

#include <algorithm>
#include <cstdio>
#include <string>
#include <string_view>
#include <utility>

#include <gtest/gtest.h>

#include "gloo_rocm/hip/kernels.h"
#include "tests/gloo_rocm/hip/fake/fake_state.h"

namespace gloo_rocm::fake {
namespace {

bool has_code(const std::string& architecture) {
  const std::string_view targets = "," GLOO_ROCM_TARGETS ",";
  return targets.find("," + architecture.substr(0, architecture.find(':')) + ",") != targets.npos;
}

void destroy_everything(bool keeps_pinned) {
  {
    Locked runtime;
    runtime.wait([&] { return runtime->queues.empty(); });
    for (FakeStream& stream : runtime->streams) stream.is_destroyed = true;
    for (FakeEvent& event : runtime->events) event.is_destroyed = true;
    runtime->usage.streams = 0;
    runtime->usage.events = 0;
    runtime->peer_access.clear();
    runtime->is_broken = false;
    runtime->gpus_with_kernels.clear();
  }
  free_all_memory(keeps_pinned);
}

hipError_t launch_command(hipStream_t stream, Command kernel) {
  load_kernels();
  {
    const Locked runtime;
    const Machine& machine = runtime->machine;
    const int release = machine.runtime_version / 1'00000;
    EXPECT_TRUE(release == 6'02 || release == 6'03
                    ? has_code(machine.architectures.at(current_device))
                    : std::ranges::all_of(machine.architectures, has_code))
        << "HIP aborts, because a visible GPU has no code";
    if (runtime->usage.launches == machine.launches_left) return fail(hipErrorLaunchFailure);
    ++runtime->usage.launches;
  }
  return enqueue_command(stream, std::move(kernel));
}

}  // namespace

void reset(const Machine& machine) {
  {
    Locked runtime;
    runtime.wait([&] { return runtime->queues.empty(); });
    const bool has_exported = std::ranges::any_of(
        runtime->allocations, [](const auto& entry) { return entry.second.is_exported; });
    const std::size_t objects =
        runtime->allocations.size() + runtime->usage.streams + runtime->usage.events;
    EXPECT_EQ(has_exported ? runtime->usage.open_mappings : objects, 0) << "leaked";
  }
  clear();
  const Locked runtime;
  runtime->machine = machine;
  runtime->usage = {};
  runtime->after_each_command = nullptr;
}

void clear() {
  destroy_everything(/*keeps_pinned=*/false);
}

void reset_gpus() {
  const bool has_several_gpus = Locked()->machine.architectures.size() > 1;
  destroy_everything(/*keeps_pinned=*/has_several_gpus);
}

void break_gpus() {
  const Locked runtime;
  runtime->is_broken = true;
  ++runtime->progress;
  runtime->changed.notify_all();
}

Usage usage() {
  const Locked runtime;
  runtime->usage.queued = 0;
  for (const auto& [id, queue] : runtime->queues) runtime->usage.queued += queue.size();
  return runtime->usage;
}

hipError_t launch(hipStream_t stream, std::function<void()> kernel) {
  return launch_command(stream, {std::move(kernel)});
}

hipError_t launch_blocks(hipStream_t stream, unsigned blocks,
                         std::function<void(unsigned block)> body) {
  if (blocks == 0) return fail(hipErrorInvalidValue);
  return launch_command(stream, {.blocks = blocks, .run_block = std::move(body)});
}

}  // namespace gloo_rocm::fake

using namespace gloo_rocm::fake;  // NOLINT(google-build-using-namespace)

hipError_t hipRuntimeGetVersion(int* version) {
  *version = Locked()->machine.runtime_version;
  return hipSuccess;
}

hipError_t hipGetLastError() {
  return std::exchange(last_error, hipSuccess);
}

hipError_t hipPeekAtLastError() {
  return last_error;
}

const char* hipGetErrorString(hipError_t error) {
  switch (error) {
    case hipErrorOutOfMemory: return "out of memory";
    case hipErrorNoDevice: return "no device";
    case hipErrorLaunchFailure: return "launch failure";
    case hipErrorStreamCaptureUnsupported: return "not allowed during a capture";
    case hipErrorStreamCaptureInvalidated: return "the capture has been ruined";
    case hipErrorStreamCaptureIsolation: return "a wait leads out of the capture";
    case hipErrorStreamCaptureUnjoined: return "a branch of the capture has not been joined";
    case hipErrorInvalidDevice: return "invalid device";
    default: return "invalid value";
  }
}

hipError_t hipGetDeviceCount(int* count) {
  *count = static_cast<int>(Locked()->machine.architectures.size());
  return *count > 0 ? hipSuccess : fail(hipErrorNoDevice);
}

hipError_t hipGetDevice(int* device) {
  *device = current_device;
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  current_device = device;
  return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  const Locked runtime;
  const Machine& machine = runtime->machine;
  if (device < 0 || device >= std::ssize(machine.architectures)) return fail(hipErrorInvalidDevice);
  *properties = {"Fake GPU", machine.architectures.at(device).c_str(), machine.multiprocessors};
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t /*attribute*/, int /*device*/) {
  *value = Locked()->machine.link == Link::xgmi ? 1 : 0;
  return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char* bus_id, int size, int device) {
  const int bus = Locked()->machine.link == Link::same_gpu ? 0 : device;
  return std::snprintf(bus_id, size, "0000:%02x:00.0", bus) < size ? hipSuccess
                                                                   : fail(hipErrorInvalidValue);
}

hipError_t hipDeviceGetByPCIBusId(int* device, const char* bus_id) {
  *device = std::stoi(bus_id + 5, nullptr, 16);
  return Locked()->machine.link == Link::hidden ? fail(hipErrorInvalidValue) : hipSuccess;
}

hipError_t hipDeviceCanAccessPeer(int* has_access, int device, int peer) {
  *has_access = device != peer && Locked()->machine.link != Link::pcie_without_peer_access ? 1 : 0;
  return hipSuccess;
}

hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags) {
  if (flags != 0) return fail(hipErrorInvalidValue);
  int has_access = 0;
  hipDeviceCanAccessPeer(&has_access, current_device, peer);
  if (has_access == 0) return fail(hipErrorInvalidDevice);
  const bool is_new = Locked()->peer_access.emplace(current_device, peer).second;
  return is_new ? hipSuccess : fail(hipErrorPeerAccessAlreadyEnabled);
}
