// What a rank runs on: its host, its GPU and its memory. All ranks call the functions that take a
// Backend together.
#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "benchmarks/check/memory.h"
#include "benchmarks/cli/arguments.h"
#include "benchmarks/workload/backend.h"

namespace gloo_rocm::bench {

/// Measures the host memory that the library uses.
class OverheadMeter {
 public:
  explicit OverheadMeter(Backend& backend);

  /// Leaves out what has become resident so far: the benchmark's buffers and the GPU runtime.
  void exclude_growth();

  /// The most resident bytes of any rank, shared pages included; 0 if the kernel does not say.
  std::int64_t peak_per_rank(bool ranks_are_threads) const;

 private:
  Backend& backend_;
  std::int64_t before_;
  std::int64_t excluded_ = 0;
};

struct HostLayout {
  int local_rank;
  int local_ranks;
};

/// Ranks whose hosts have one name count as sharing its GPUs and its memory.
HostLayout find_host_layout(Backend& backend);

struct Host {
  std::string name;
  std::vector<int> ranks;  ///< In rising order.
};

/// The hosts as the library tells them apart, so two may have one name. They are in the order of
/// their lowest ranks.
std::vector<Host> find_hosts(Backend& backend);

/// The GPU to use, or nothing for host memory. Tells `notes` why no GPU is usable.
std::optional<Gpu> choose_gpu(Backend& backend, const Arguments& arguments, int local_rank,
                              std::ostream& notes);

/// Buffers that are large enough for any of the rows.
Memory allocate_buffers(std::span<const Workload> rows, Backend& backend,
                        const std::optional<Gpu>& gpu, int local_ranks);

}  // namespace gloo_rocm::bench
