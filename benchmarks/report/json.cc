// The report, the installation and the status of jobs as JSON. nlohmann_json is slow to compile, so
// they share a file.

#include <array>
#include <nlohmann/json.hpp>
#include <optional>

#include "benchmarks/report/installation.h"
#include "benchmarks/report/report.h"
#include "benchmarks/status/status.h"

namespace gloo_rocm::bench {

namespace {

using Json = nlohmann::ordered_json;

// Adding a field keeps the version. Removing a field or changing its meaning does not.
constexpr int kFormatVersion = 1;

template <class T>
Json or_null(std::optional<T> value) {
  return value ? Json(*value) : Json();
}

template <class Items, class Convert>
Json array_of(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json text_or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

// A host's name need not be UTF-8.
std::string to_text(const Json& document) {
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string date_of(std::time_t time) {
  std::tm fields{};
  ::gmtime_r(&time, &fields);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &fields);
  return text.data();
}

Json host_of(const Host& host) {
  return {{"name", host.name}, {"ranks", host.ranks}};
}

Json times_of(const Times& times) {
  return {{"median_us", times.median}, {"p99_us", times.p99}, {"mean_us", times.mean}};
}

Json settings_of(const Report& report) {
  const Arguments& arguments = report.arguments;
  const Workload& work = arguments.work;
  const RunLength& length = arguments.length;
  return {{"ranks", report.ranks},
          {"hosts", report.hosts.size()},
          {"as_threads", arguments.as_threads},
          {"bound", arguments.bind},
          {"transport", transport_name(arguments)},
          {"algorithm", arguments.algorithm},
          {"memory", report.gpu.empty() ? "host" : "device"},
          {"type", name_of(work.type)},
          {"op", name_of(work.op)},
          {"factor", work.op == ReduceOp::scaled_sum ? Json(work.factor) : Json()},
          {"root", work.root},
          {"tensors", work.tensors},
          {"replicas", work.replicas},
          {"messages", work.messages},
          {"groups", work.groups},
          {"enqueue", work.is_enqueued},
          {"graph", work.is_captured},
          {"warmup", length.warmup},
          {"iterations", or_null(length.iterations)},
          {"time_ms", length.iterations ? Json() : Json(length.time.count())},
          {"check", length.check}};
}

Json origin_of(const std::optional<GlooOrigin>& gloo) {
  if (!gloo) return {};
  return {{"benchmark", gloo->benchmark}, {"notes", gloo->notes}};
}

Json result_of(const Row& row) {
  return {{"collective", name_of(row.work.collective)},
          {"bytes", row.work.bytes},
          {"count", row.work.count()},
          {"in_place", row.work.in_place},
          {"in_flight", row.work.in_flight},
          {"batch", row.work.batch},
          {"algorithm", row.algorithm},
          {"iterations", row.iterations},
          {"median_us", row.times.median},
          {"p99_us", row.times.p99},
          {"mean_us", row.times.mean},
          {"queue_us", or_null(row.queue_time)},
          {"algbw_gb_s", row.bandwidth.algorithm},
          {"busbw_gb_s", row.bandwidth.bus},
          {"wrong", or_null(row.wrong)},
          {"slowest_rank", row.slowest_rank},
          {"ranks", array_of(row.rank_times, times_of)}};
}

Json finding_of(const Finding& finding) {
  return {{"kind", finding.kind},
          {"from", or_null(finding.from)},
          {"to", or_null(finding.to)},
          {"both_ways", finding.is_both_ways},
          {"text", finding.text}};
}

Json matrix_of(const LinksReport::Figures& figures) {
  return array_of(figures, [](const auto& row) { return array_of(row, or_null<double>); });
}

Json links_of(const std::optional<LinksReport>& links) {
  if (!links) return {};
  return {{"bytes", links->bytes},
          {"ranks", links->ranks},
          {"bandwidth_gb_s", matrix_of(links->bandwidth)},
          {"latency_us", matrix_of(links->latency)},
          {"loss", matrix_of(links->loss)},
          {"findings", array_of(links->findings, finding_of)}};
}

Json feature_of(const Installation::Feature& feature) {
  return {{"name", feature.name}, {"built", feature.is_built}, {"option", feature.option}};
}

Json gpu_library_of(const std::optional<Installation::GpuLibrary>& gpu) {
  if (!gpu) return {};
  return {{"file", gpu->file},
          {"architectures", gpu->architectures},
          {"built_with", gpu->built_with},
          {"runtime", {{"version", gpu->runtime.version}, {"file", gpu->runtime.file}}}};
}

Json interface_of(const Installation::Interface& interface) {
  return {{"name", interface.name}, {"address", interface.address}};
}

Json card_of(const tools::NetworkCard& card) {
  return {{"name", card.name},
          {"provider", card.provider},
          {"address", text_or_null(card.address)},
          {"bits_per_second", card.bits_per_second > 0 ? Json(card.bits_per_second) : Json()},
          {"pci", text_or_null(card.bus_id)},
          {"rdma", card.is_rdma}};
}

Json fabric_of(const std::optional<Installation::Fabric>& fabric) {
  if (!fabric) return {};
  return {{"version", fabric->library.version},
          {"file", fabric->library.file},
          {"providers", fabric->providers},
          {"cards", array_of(fabric->cards, card_of)}};
}

Json statistics_of(const Statistics& counts) {
  const auto wait_of = [](const auto& wait) -> Json {
    return {{"rank", wait.first}, {"seconds", in_seconds(wait.second)}};
  };
  return {{"collectives", counts.collectives},
          {"collective_bytes", counts.collective_bytes},
          {"sends", counts.sends},
          {"sent_bytes", counts.sent_bytes},
          {"receives", counts.receives},
          {"received_bytes", counts.received_bytes},
          {"waited_s", in_seconds(counts.waited)},
          {"waited_for", array_of(counts.waited_for, wait_of)}};
}

Json rank_of(const RankStatus& rank) {
  const bool has_answered = rank.state == RankStatus::State::answered;
  return {{"host", rank.host},
          {"pid", rank.pid},
          {"global_rank", or_null(rank.global_rank)},
          {"state", name_of(rank.state)},
          {"call", text_or_null(rank.call)},
          {"time_in_call_s", in_seconds(rank.time_in_call)},
          {"last_call", text_or_null(rank.last_call)},
          {"awaited", rank.awaited},
          {"time_waiting_s", in_seconds(rank.time_waiting)},
          {"error", text_or_null(rank.error)},
          {"statistics", has_answered ? statistics_of(rank.statistics) : Json()}};
}

Json group_of(const GroupStatus& group) {
  const auto straggler_of = [](const Straggler& straggler) -> Json {
    return {{"rank", straggler.rank}, {"share", straggler.share}};
  };
  return {{"job", text_or_null(group.job)},
          {"job_id", group.job_id},
          {"name", group.name},
          {"ranks", array_of(group.ranks, rank_of)},
          {"stragglers", array_of(group.stragglers, straggler_of)},
          {"findings", group.findings}};
}

}  // namespace

std::string to_json(const tools::RunningJobs& jobs) {
  return to_text({{"version", kFormatVersion},
                  {"kind", "status"},
                  {"date", date_of(std::time(nullptr))},
                  {"groups", array_of(jobs.groups, group_of)},
                  {"findings", jobs.findings}});
}

std::string to_json(const Report& report) {
  return to_text({{"version", kFormatVersion},
                  {"library", {{"name", report.library}, {"version", report.version}}},
                  {"date", date_of(report.start)},
                  {"host", report.hosts.front().name},
                  {"hosts", array_of(report.hosts, host_of)},
                  {"gpu", text_or_null(report.gpu)},
                  {"settings", settings_of(report)},
                  {"gloo", origin_of(report.arguments.gloo)},
                  {"results", array_of(report.rows, result_of)},
                  {"links", links_of(report.links)},
                  {"peak_overhead_bytes", report.overhead}});
}

std::string to_json(const Installation& installation) {
  const auto& [version, file] = installation.library;
  return to_text({{"version", kFormatVersion},
                  {"kind", "info"},
                  {"host", installation.host},
                  {"library", {{"name", "gloo_rocm"}, {"version", version}, {"file", file}}},
                  {"features", array_of(installation.features, feature_of)},
                  {"gpu_library", gpu_library_of(installation.gpu_library)},
                  {"gpus", installation.gpus},
                  {"gpu_error", or_null(installation.gpu_error)},
                  {"interfaces", array_of(installation.interfaces, interface_of)},
                  {"selected", or_null(installation.selected)},
                  {"libfabric", fabric_of(installation.fabric)},
                  {"libfabric_error", or_null(installation.fabric_error)},
                  {"problems", installation.problems}});
}

}  // namespace gloo_rocm::bench
