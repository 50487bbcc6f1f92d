// Where a rank runs: its host, its GPU and its memory. All ranks call each of these together.
#pragma once

#include <optional>
#include <ostream>
#include <span>
#include <string>

#include "benchmarks/arguments.h"
#include "benchmarks/group.h"
#include "benchmarks/memory.h"

namespace gloo_rocm::bench {

struct Site {
  int hosts;
  int local_rank;
  int local_ranks;
};

/// Ranks that pass the same `host` share one.
Site find_site(Group& group, const std::string& host);

/// Tells `notes` why a GPU is passed over.
std::optional<Gpu> choose_gpu(Group& group, const Arguments& arguments, int local_rank,
                              std::ostream& notes);

/// Enough for any of the rows.
Memory make_memory(std::span<const Workload> rows, Group& group, std::optional<Gpu> gpu,
                   int local_ranks);

}  // namespace gloo_rocm::bench
