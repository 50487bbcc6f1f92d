// The status of running jobs as a table for each group.

#include <algorithm>
#include <array>
#include <set>
#include <utility>
#include <vector>

#include "benchmarks/report/wording.h"
#include "benchmarks/status/status.h"

namespace gloo_rocm::bench {

namespace {

constexpr auto kStatusTitles = std::to_array<std::string_view>(
    {"rank", "host", "pid", "calls", "MiB", "waited s", "most for", "in call s", "current call"});

using StatusCells = std::array<std::string, kStatusTitles.size()>;

std::string describe_awaited(const std::vector<int>& ranks) {
  constexpr std::size_t kShown = 4;
  if (ranks.empty()) return "";
  if (ranks.size() > kShown) return concat(", waiting for ", ranks.size(), " ranks");
  return concat(", waiting for rank", ranks.size() == 1 ? " " : "s ",
                join(ranks, ", ", [](int rank) { return concat(rank); }));
}

std::string describe_doing(const RankStatus& status) {
  switch (status.state) {
    case RankStatus::State::answered: break;
    case RankStatus::State::silent: return "does not answer";
    case RankStatus::State::gone: return "has ended or left";
    case RankStatus::State::unknown: return "was not asked";
  }
  if (!status.error.empty()) return "none, since the group has failed";
  if (!status.call.empty()) return status.call + describe_awaited(status.awaited);
  return status.last_call.empty() ? "none" : "none since " + status.last_call;
}

std::string most_awaited(const Statistics& counts) {
  const auto most =
      std::ranges::max_element(counts.waited_for, {}, [](const auto& wait) { return wait.second; });
  return most == counts.waited_for.end() ? "-" : concat("rank ", most->first);
}

StatusCells cells_of(int rank, const RankStatus& status) {
  const Statistics& counts = status.statistics;
  const std::uint64_t bytes = counts.collective_bytes + counts.sent_bytes + counts.received_bytes;
  const auto if_known = [&status](const std::string& text) {
    return status.state == RankStatus::State::answered ? text : "-";
  };
  return {concat(rank, status.global_rank ? concat(" (", *status.global_rank, ')') : ""),
          printable(status.host),
          concat(status.pid),
          if_known(concat(counts.collectives + counts.sends + counts.receives)),
          if_known(decimal(static_cast<double>(bytes) / (1 << 20), 1)),
          if_known(decimal(in_seconds(counts.waited), 3)),
          most_awaited(counts),
          status.call.empty() ? "-" : decimal(in_seconds(status.time_in_call), 3),
          printable(describe_doing(status))};
}

void print_aligned(std::ostream& out, const std::vector<StatusCells>& rows) {
  std::array<std::size_t, kStatusTitles.size() - 1> widths{};
  for (const StatusCells& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const StatusCells& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i)
      out << std::string(widths[i] - row[i].size(), ' ') << row[i] << "  ";
    out << row.back() << '\n';
  }
}

void print_group(std::ostream& out, const GroupStatus& group) {
  std::set<std::string> hosts;
  std::vector<StatusCells> rows(1);
  std::ranges::copy(kStatusTitles, rows.front().begin());
  if (std::ranges::any_of(group.ranks,
                          [](const auto& rank) { return rank.global_rank.has_value(); }))
    rows.front().front() += " (global)";
  for (int rank = 0; rank < std::ssize(group.ranks); ++rank) {
    hosts.insert(group.ranks[rank].host);
    rows.push_back(cells_of(rank, group.ranks[rank]));
  }
  out << printable(concat("# group ", group.name, " of job ", group.job_id,
                          group.job.empty() ? "" : concat(" (", group.job, ')'), ": ",
                          counted(std::ssize(group.ranks), "rank"), " on ",
                          counted(std::ssize(hosts), "host")))
      << '\n';
  print_aligned(out, rows);
  for (const std::string& finding : group.findings) out << printable(finding) << '\n';
  if (group.findings.empty()) out << "no finding: all ranks answer, and none holds up this group\n";
}

}  // namespace

void print_status(std::ostream& out, const tools::RunningJobs& jobs) {
  const char* gap = "";
  for (const GroupStatus& group : jobs.groups) print_group(out << std::exchange(gap, "\n"), group);
  for (const std::string& finding : jobs.findings)
    out << std::exchange(gap, "") << printable(finding) << '\n';
}

}  // namespace gloo_rocm::bench
