// The report as JSON. nlohmann_json is slow to compile, so no other file includes it.

#include <nlohmann/json.hpp>
#include <optional>

#include "benchmarks/report/report.h"

namespace gloo_rocm::bench {

namespace {

using Json = nlohmann::ordered_json;

// Adding a field keeps the version. Removing a field or changing its meaning does not.
constexpr int kFormatVersion = 1;

template <class T>
Json or_null(std::optional<T> value) {
  return value ? Json(*value) : Json();
}

Json settings_of(const Report& report) {
  const Arguments& arguments = report.arguments;
  const Workload& work = arguments.work;
  const RunLength& length = arguments.length;
  return {{"ranks", report.ranks},
          {"hosts", report.hosts},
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
          {"wrong", or_null(row.wrong)}};
}

}  // namespace

void print_json(std::ostream& out, const Report& report) {
  Json results = Json::array();
  for (const Row& row : report.rows) results.push_back(result_of(row));
  const Json document{{"version", kFormatVersion},
                      {"library", {{"name", report.library}, {"version", report.version}}},
                      {"host", report.host},
                      {"gpu", report.gpu.empty() ? Json() : Json(report.gpu)},
                      {"settings", settings_of(report)},
                      {"gloo", origin_of(report.arguments.gloo)},
                      {"results", results},
                      {"peak_overhead_bytes", report.overhead}};
  out << document.dump(2, ' ', false, Json::error_handler_t::replace) << '\n' << std::flush;
}

}  // namespace gloo_rocm::bench
