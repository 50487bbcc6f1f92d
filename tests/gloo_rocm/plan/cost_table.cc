#include "tests/gloo_rocm/plan/cost_table.h"

#include <array>

#include "support/text.h"
#include "tests/gloo_rocm/plan/cost_model.h"
#include "tests/gloo_rocm/plan/groups.h"

namespace gloo_rocm {
namespace {

// Two or three digits, in the largest of `units` that fits. Integers print alike everywhere.
std::string in_units(std::int64_t value, std::int64_t step, std::array<const char*, 4> units) {
  std::size_t index = 0;
  std::int64_t unit = 1;
  for (; index + 1 < units.size() && 2 * value >= (2 * step - 1) * unit; ++index) unit *= step;
  const std::int64_t tenths = (10 * value + unit / 2) / unit;
  if (tenths >= 100 || tenths % 10 == 0)
    return concat((value + unit / 2) / unit, " ", units[index]);
  return concat(tenths / 10, ".", tenths % 10, " ", units[index]);
}

std::string size_text(std::int64_t bytes) {
  return in_units(bytes, 1024, {"B", "KiB", "MiB", "GiB"});
}

std::string rows_of(Collective collective, bool is_large, Order order) {
  std::string rows;
  std::string call = std::string(name_of(collective));
  if (collective != Collective::barrier) call += is_large ? ", large" : ", small";
  if (order != Order::any) call += ", narrow";
  for (const int size : {1024, 16384}) {
    std::size_t bytes = is_large ? 256 << 20 : 1024;
    if (has_shares(collective)) bytes = is_large ? bytes / size : 64;
    if (collective == Collective::barrier) bytes = 0;
    for (const int per_host : {1, 8}) {
      const Cost cost = cost_of({collective, bytes, order}, {hosts_of(size, per_host), size, true});
      const std::array cells{call,
                             concat(size / per_host, " × ", per_host),
                             concat("`", name_of(cost.algorithm), "`"),
                             concat(cost.rounds),
                             concat(cost.slices),
                             concat(cost.messages),
                             size_text(cost.rank_bytes),
                             size_text(cost.host_bytes),
                             concat(cost.links),
                             in_units(cost.nanoseconds, 1000, {"ns", "µs", "ms", "s"})};
      rows += concat("| ", join(cells, " | "), " |\n");
      call.clear();
    }
  }
  return rows;
}

}  // namespace

std::string cost_table() {
  std::string table =
      "| Call | Hosts × ranks | Algorithm | Rounds | Slices | Messages | Sent by a rank | "
      "Leaves a host | Links | Time |\n|---|---|---|--:|--:|--:|--:|--:|--:|--:|\n";
  for (const Collective collective : enumerators<Collective>()) {
    for (const bool is_large : {false, true}) {
      if (is_large && collective == Collective::barrier) continue;
      table += rows_of(collective, is_large, Order::any);
      if (has_operator(collective)) table += rows_of(collective, is_large, Order::by_level);
    }
  }
  return table;
}

}  // namespace gloo_rocm
