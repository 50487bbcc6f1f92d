#include "benchmarks/rows.h"

#include <algorithm>

#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

std::uint64_t nearest_size(const Workload& work, std::uint64_t bytes) {
  if (!takes_data(work.collective)) return 0;
  if (!takes_shares(work.collective) || bytes == 0) return bytes;
  const std::uint64_t one_each = work.ranks * size_of(work.type);
  return std::max<std::uint64_t>(bytes / one_each, 1) * one_each;
}

Workload fitted(Workload work, Collective call, std::uint64_t bytes) {
  work.collective = call;
  work.bytes = nearest_size(work, bytes);
  work.in_place = !is_message(call) && (work.in_place || !takes_output(call));
  if (!can_overlap(call)) work.in_flight = 0;
  return work;
}

}  // namespace

std::vector<Workload> rows_of(const Arguments& arguments, int ranks) {
  Workload shared = arguments.work;
  if (ranks % shared.groups != 0) {
    refuse("--groups", concat(shared.groups), concat("a divisor of the number of ranks, ", ranks));
  }
  shared.ranks = ranks / shared.groups;
  if (shared.root >= shared.ranks) {
    refuse("--root", concat(shared.root), concat("a rank below ", shared.ranks));
  }

  std::vector<Workload> rows;
  for (const Collective call : arguments.collectives) {
    if (is_between_pairs(call) && shared.ranks == 1) {
      if (arguments.collectives.size() > 1) continue;
      throw InvalidArgument(
          concat("--collective ", name_of(call), " needs a group of two ranks or more."));
    }
    for (const std::uint64_t bytes : arguments.sizes) {
      const Workload row = fitted(shared, call, bytes);
      if (rows.empty() || rows.back().collective != call || rows.back().bytes != row.bytes) {
        rows.push_back(row);
      }
    }
  }
  return rows;
}

}  // namespace gloo_rocm::bench
