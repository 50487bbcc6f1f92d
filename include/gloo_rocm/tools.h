// What benchmarks, bindings and diagnostic programs need beyond the calls: the library's limits and
// rules, and GPU memory without linking a GPU runtime. gloo-rocm-bench and RCCL's API are built on
// this header. Everything here is thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gloo_rocm/chrono.h"
#include "gloo_rocm/export.h"
#include "gloo_rocm/options.h"
#include "gloo_rocm/status.h"
#include "gloo_rocm/types.h"

namespace gloo_rocm::tools {

/// The largest group.
inline constexpr int kMaxRanks = 16384;

/// Null if the operator applies to the type, or else a clause that says why it does not.
GLOO_ROCM_API const char* why_undefined(DataType type, ReduceOp op) noexcept;

/// How long a communicator with these options would wait for all ranks to start. If the settings
/// are invalid, the result is Options::timeout or the default; the communicator reports the fault.
GLOO_ROCM_API std::chrono::milliseconds startup_timeout(const Options& options);

struct RunningJobs {
  std::vector<GroupStatus> groups;  ///< The largest come first.

  /// A sentence for each process whose job is still starting, or which could not be asked.
  std::vector<std::string> findings;
};

/// Communicator::status() of every group that has a rank among this user's processes on this host.
/// The caller needs no communicator.
GLOO_ROCM_API RunningJobs ask_running_jobs(std::chrono::milliseconds timeout = kStatusTimeout);

/// A card that the transport `fabric` can use. For libfabric's provider `tcp`, each address of a
/// network interface is one.
struct NetworkCard {
  std::string name;      ///< As in Options::cards: "mlx5_0".
  std::string provider;  ///< "verbs;ofi_rxm", "cxi", "efa" or one that begins with "tcp".
  std::string network;   ///< Its IP subnet, or else libfabric's name for its fabric.
  std::string address;   ///< Its IP address, or empty.
  std::string bus_id;    ///< Its PCI address, or empty.
  std::uint64_t bits_per_second = 0;  ///< 0 if unknown.
  bool is_rdma = false;
};

/// The libfabric that this process uses, and what it finds on this host.
struct FabricInfo {
  std::string version;
  const void* code = nullptr;          ///< An address in its file, for dladdr().
  std::vector<std::string> providers;  ///< Those that it was built with, usable here or not.
  std::vector<NetworkCard> cards;      ///< The RDMA cards come first.
};

/// Loads libfabric on first use. Throws Error, with the remedy, if that fails.
GLOO_ROCM_API FabricInfo fabric_info();

/// What the GPU library was built for, and what it runs on. Versions are in the platform's
/// encoding.
struct GpuBuild {
  const char* platform;  ///< "HIP" or "CUDA". The text lies in the GPU library's file.
  const char* targets;   ///< The architectures, separated by commas.
  int header_version;
  int runtime_version;       ///< 0 if the runtime does not tell, as when it has no GPU.
  const void* runtime_code;  ///< An address in the runtime's file, for dladdr().
};

/// The GPU runtime that the library uses. Every call throws DeviceError on failure.
class GpuRuntime {
 public:
  virtual GpuBuild build() const = 0;

  /// The number of visible GPUs. Throws, with the runtime's reason, if there is no GPU.
  virtual int device_count() const = 0;

  /// A GPU's name and architecture.
  virtual std::string describe(int device) const = 0;

  /// Throws, with the remedy, unless the library's kernels were built for the GPU.
  virtual void require_kernels(int device) const = 0;

  virtual std::shared_ptr<void> allocate(int device, std::size_t bytes) const = 0;

  /// Copies between any two kinds of memory on the default stream, and waits for the copy.
  virtual void copy(int device, void* to, const void* from, std::size_t bytes) const = 0;

  /// A stream for BasicBuffer::on_device(), which does not wait for the default stream.
  virtual std::shared_ptr<void> make_stream(int device) const = 0;
  virtual void synchronize(int device, void* stream) const = 0;

  /// The ID of the capture that `stream` is in, if it is being captured.
  virtual std::optional<std::uint64_t> capture_of(void* stream) const = 0;

  /// Captures what `body` queues on `stream` in a graph. The result queues a replay on `stream`.
  virtual std::function<void()> capture(int device, void* stream,
                                        const std::function<void()>& body) const = 0;

  /// The calling thread's current GPU.
  virtual int current_device() const = 0;

  /// Such as "gfx942:sramecc+:xnack-" or "sm_90".
  virtual std::string architecture(int device) const = 0;

  /// Whether kernels can reach the address: it is device memory, or pinned or managed memory.
  virtual bool can_reach(const void* address) const = 0;

  /// Queues a copy on `stream`.
  virtual void enqueue_copy(int device, void* to, const void* from, std::size_t bytes,
                            void* stream) const = 0;

  /// Makes the stream `later` wait for what `earlier` has queued so far, also in a capture.
  virtual void order_after(int device, void* later, void* earlier) const = 0;

 protected:
  ~GpuRuntime() = default;
};

/// Loads the GPU library on first use. Throws DeviceError, with the remedy, if that fails.
GLOO_ROCM_API const GpuRuntime& gpu_runtime();

}  // namespace gloo_rocm::tools
