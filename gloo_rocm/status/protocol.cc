#include "gloo_rocm/status/protocol.h"

#include <algorithm>
#include <array>
#include <bit>

#include "control/handshake.h"
#include "gloo_rocm/core/settings.h"
#include "support/remote_error.h"

namespace gloo_rocm {
namespace {

using std::chrono::nanoseconds;

template <class Items, class Write>
void write_list(WireWriter& writer, const Items& items, Write write) {
  writer.put(static_cast<std::uint32_t>(items.size()));
  for (const auto& item : items) write(item);
}

template <class Read>
void read_list(WireReader& reader, Read read) {
  for (auto left = reader.get<std::uint32_t>(); left > 0; --left) read();
}

void write_texts(WireWriter& writer, const std::vector<std::string>& texts) {
  write_list(writer, texts, [&](const std::string& text) { writer.put(text); });
}

std::vector<std::string> read_texts(WireReader& reader) {
  std::vector<std::string> texts;
  read_list(reader, [&] { texts.push_back(reader.get_string()); });
  return texts;
}

// The limit keeps sums from overflowing.
nanoseconds read_time(WireReader& reader) {
  return std::clamp<nanoseconds>(nanoseconds(reader.get<nanoseconds::rep>()), {},
                                 std::chrono::years(50));
}

int read_rank(WireReader& reader, int group_size) {
  const int rank = reader.get<int>();
  if (rank < 0 || rank >= group_size) throw ConnectionError("a status names an unknown rank");
  return rank;
}

constexpr std::array kCounts{&Statistics::collectives, &Statistics::collective_bytes,
                             &Statistics::sends,       &Statistics::sent_bytes,
                             &Statistics::receives,    &Statistics::received_bytes};

void write_status(WireWriter& writer, const RankStatus& status) {
  writer.put(status.host).put(status.pid).put(status.global_rank.value_or(-1)).put(status.state);
  writer.put(status.call).put(status.time_in_call.count()).put(status.last_call);
  write_ranks(writer, status.awaited);
  writer.put(status.time_waiting.count()).put(status.error);
  for (const auto count : kCounts) writer.put(status.statistics.*count);
  writer.put(status.statistics.waited.count());
  write_list(writer, status.statistics.waited_for,
             [&](const auto& wait) { writer.put(wait.first).put(wait.second.count()); });
}

RankStatus read_status(WireReader& reader, int group_size) {
  RankStatus status{reader.get_string(), reader.get<int>()};
  if (const int global_rank = reader.get<int>(); global_rank >= 0) status.global_rank = global_rank;
  status.state = std::min(reader.get<RankStatus::State>(), RankStatus::State::unknown);
  status.call = reader.get_string();
  status.time_in_call = read_time(reader);
  status.last_call = reader.get_string();
  status.awaited = read_ranks(reader, group_size);
  status.time_waiting = read_time(reader);
  status.error = reader.get_string();
  for (const auto count : kCounts) status.statistics.*count = reader.get<std::uint64_t>();
  status.statistics.waited = read_time(reader);
  read_list(reader, [&] {
    const int rank = read_rank(reader, group_size);
    status.statistics.waited_for[rank] = read_time(reader);
  });
  return status;
}

void write_recurring(WireWriter& writer, const RecurringWait& wait) {
  writer.put(wait.anywhere.count()).put(wait.at_start.count());
}

RecurringWait read_recurring(WireReader& reader) {
  return {read_time(reader), read_time(reader)};
}

}  // namespace

void Greeting::write(WireWriter& writer) const {
  write_texts(writer.put(kProtocolVersion), groups);
  write_texts(writer, starting);
}

Greeting Greeting::read(WireReader& reader) {
  if (reader.get<std::uint32_t>() != kProtocolVersion)
    throw ConnectionError("it runs another release of gloo_rocm");
  return {read_texts(reader), read_texts(reader)};
}

void StatusRequest::write(WireWriter& writer) const {
  write_texts(writer.put(timeout.count()), groups);
}

StatusRequest StatusRequest::read(WireReader& reader) {
  return {std::chrono::milliseconds(read_time(reader).count()), read_texts(reader)};
}

void write_report(WireWriter& writer, const RankReport& report) {
  write_status(writer, report.status);
  write_recurring(writer.put(report.recent.span.count()), report.recent.for_any);
  write_list(writer, report.recent.by_rank,
             [&](const auto& wait) { write_recurring(writer.put(wait.first), wait.second); });
  write_recurring(writer, report.recent.in_other_groups);
}

RankReport read_report(WireReader& reader, int group_size) {
  RankReport report{read_status(reader, group_size), {read_time(reader), read_recurring(reader)}};
  read_list(reader, [&] {
    const int rank = read_rank(reader, group_size);
    report.recent.by_rank[rank] = read_recurring(reader);
  });
  report.recent.in_other_groups = read_recurring(reader);
  return report;
}

void write_group(WireWriter& writer, const GroupStatus& group) {
  writer.put(group.job).put(group.job_id).put(group.name);
  write_list(writer, group.ranks, [&](const RankStatus& rank) { write_status(writer, rank); });
  write_list(writer, group.stragglers, [&](const Straggler& straggler) {
    writer.put(straggler.rank).put(std::bit_cast<std::uint64_t>(straggler.share));
  });
  write_texts(writer, group.findings);
}

GroupStatus read_group(WireReader& reader) {
  GroupStatus group{reader.get_string(), reader.get_string(), reader.get_string()};
  const auto size =
      static_cast<int>(std::min<std::uint32_t>(reader.get<std::uint32_t>(), kMaxRanks));
  while (std::ssize(group.ranks) < size) group.ranks.push_back(read_status(reader, size));
  read_list(reader, [&] {
    group.stragglers.push_back(
        {read_rank(reader, size), std::bit_cast<double>(reader.get<std::uint64_t>())});
  });
  group.findings = read_texts(reader);
  return group;
}

}  // namespace gloo_rocm
