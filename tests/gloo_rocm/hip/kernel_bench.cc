// gloo-rocm-kernel-bench: the GPU's reduction kernels beside a plain device copy, which is as fast
// as its memory goes. Bandwidth counts the bytes read and the bytes written.

#include <algorithm>
#include <cstdio>
#include <functional>
#include <vector>

#include "gloo_rocm/core/device.h"
#include "gloo_rocm/hip/lane_stream.h"
#include "gloo_rocm/reduce/cpu.h"
#include "support/destroy.h"
#include "support/names.h"

#if defined(GLOO_ROCM_CUDA)
#define hipEventCreate cudaEventCreate
#define hipEventDestroy cudaEventDestroy
#define hipEventElapsedTime cudaEventElapsedTime
#define hipEventRecord cudaEventRecord
#define hipEvent_t cudaEvent_t
#endif

namespace gloo_rocm {
namespace {

constexpr std::size_t kBytes = 256 << 20;
constexpr int kMostSources = 8;
constexpr int kRuns = 21;

// Values between 1 and 2 that differ from element to element and from source to source.
std::vector<std::byte> data_for(DataType type, int source) {
  constexpr std::size_t kPeriod = 1021 * sizeof(float);
  std::vector<std::byte> bytes(kBytes);
  for (std::size_t at = 0; at < kPeriod; at += size_of(type)) {
    const float value = 1 + static_cast<float>((at / 2 + source) * 7919 % 1021) / 1021;
    if (type == DataType::float8_e4m3) store(&bytes[at], Float8E4M3(value));
    if (type == DataType::float16) store(&bytes[at], Float16(value));
    if (type == DataType::bfloat16) store(&bytes[at], BFloat16(value));
    if (type == DataType::float32) store(&bytes[at], value);
  }
  for (std::size_t at = kPeriod; at < kBytes; at += kPeriod)
    std::copy_n(bytes.data(), std::min(kPeriod, kBytes - at), &bytes[at]);
  return bytes;
}

using GpuEvent = std::unique_ptr<std::remove_pointer_t<hipEvent_t>, Destroy<hipEventDestroy>>;

GpuEvent make_event() {
  hipEvent_t event = nullptr;
  check(hipEventCreate(&event), "create an event");
  return GpuEvent(event);
}

float milliseconds_of(hipStream_t stream, const std::function<void()>& work) {
  const GpuEvent start = make_event();
  const GpuEvent end = make_event();
  // The first run keeps the GPU busy while the timed one is queued.
  work();
  check(hipEventRecord(start.get(), stream), "record an event");
  work();
  check(hipEventRecord(end.get(), stream), "record an event");
  check(hipStreamSynchronize(stream), "finish the work");
  float time = 0;
  check(hipEventElapsedTime(&time, start.get(), end.get()), "read the time");
  return time;
}

double gigabytes_per_second(int buffers, std::vector<float> times) {
  std::sort(times.begin(), times.end());
  return buffers * (kBytes / 1e6) / times[times.size() / 2];
}

// Prints a row per operator and number of sources. False if a result is not the CPU's.
bool measure(const DeviceBackend& gpu, DataType type) {
  const DeviceMemory memory = allocate_on_device((kMostSources + 1) * kBytes);
  std::byte* target = memory.get() + kMostSources * kBytes;
  std::vector<std::vector<std::byte>> inputs;
  std::vector<const std::byte*> on_host;
  std::vector<const std::byte*> on_device;
  for (int i = 0; i < kMostSources; ++i) {
    on_host.push_back(inputs.emplace_back(data_for(type, i)).data());
    on_device.push_back(memory.get() + i * kBytes);
    gpu.copy(0, memory.get() + i * kBytes, on_host.back(), kBytes);
  }

  LaneStream lane(kMostSources, 0);
  bool all_agree = true;
  std::vector<std::byte> expected(kBytes);
  std::vector<std::byte> actual(kBytes);
  for (const ReduceOp op : {ReduceOp::sum, ReduceOp::max, ReduceOp::average}) {
    for (const int count : {2, kMostSources}) {
      std::vector<float> copy_times;
      std::vector<float> kernel_times;
      for (int run = 0; run < kRuns; ++run) {
        copy_times.push_back(milliseconds_of(
            lane.stream(), [&] { lane.copy_to_own_memory({target, on_device[0], kBytes}); }));
        kernel_times.push_back(milliseconds_of(lane.stream(), [&] {
          lane.combine({target, kBytes}, std::span(on_device).first(count), type,
                       {op, {.divisor = count}});
        }));
      }
      gpu.copy(0, actual.data(), target, kBytes);
      find_cpu_kernel(type, op)(expected.data(), on_host.data(), count, kBytes, {.divisor = count});
      const bool agrees = actual == expected;
      all_agree = all_agree && agrees;

      const double kernel = gigabytes_per_second(count + 1, kernel_times);
      const double copy = gigabytes_per_second(2, copy_times);
      std::printf("%11s %8s %8d %12.0f %10.0f %6.0f%% %s\n", concat(name_of(type)).c_str(),
                  concat(name_of(op)).c_str(), count, kernel, copy, 100 * kernel / copy,
                  agrees ? "same" : "DIFFERENT");
    }
  }
  return all_agree;
}

}  // namespace
}  // namespace gloo_rocm

int main() try {
  using namespace gloo_rocm;
  const DeviceBackend& gpu = device_backend();
  gpu.device_count();
  gpu.require_kernels(0);
  register_kernels();
  std::printf("# %s, %zu MiB per source, median of %d\n", gpu.describe(0).c_str(), kBytes >> 20,
              kRuns);
  std::printf(
      "       type       op  sources  kernel GB/s  copy GB/s   ratio bits beside the CPU's\n");
  bool all_agree = true;
  for (const DataType type :
       {DataType::float8_e4m3, DataType::float16, DataType::bfloat16, DataType::float32}) {
    all_agree = measure(gpu, type) && all_agree;
  }
  return all_agree ? 0 : 1;
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "gloo-rocm-kernel-bench: %s\n", error.what()));
  return 1;
}
