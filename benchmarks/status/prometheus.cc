// The status of running jobs in Prometheus's text format.

#include <functional>

#include "benchmarks/report/wording.h"
#include "benchmarks/status/status.h"

namespace gloo_rocm::bench {

namespace {

// The format wants valid UTF-8, which printable() ensures.
std::string metric_label(std::string_view name, const std::string& value) {
  return concat(
      name, "=\"",
      join(printable(value), "",
           [](char letter) { return concat(letter == '"' || letter == '\\' ? "\\" : "", letter); }),
      '"');
}

// Prometheus sets the label `job` itself.
std::string labels_of(const GroupStatus& group, int rank) {
  return concat(metric_label("job_id", group.job_id), ',', metric_label("job_name", group.job), ',',
                metric_label("group", group.name), ',', metric_label("rank", concat(rank)), ',',
                metric_label("host", group.ranks[rank].host));
}

std::string seconds_text(std::chrono::nanoseconds time) {
  return decimal(in_seconds(time), 6);
}

// Writes one metric at a time, since the format wants all samples of a metric together.
class Metrics {
 public:
  Metrics(std::ostream& out, const tools::RunningJobs& jobs) : out_(out), jobs_(jobs) {}

  void begin(std::string_view name, std::string_view help) {
    name_ = concat("gloo_rocm_", name);
    out_ << "# HELP " << name_ << ' ' << help << "\n# TYPE " << name_
         << (name.ends_with("_total") ? " counter\n" : " gauge\n");
  }

  void add(const std::string& labels, const std::string& value) {
    out_ << name_ << '{' << labels << "} " << value << '\n';
  }

  void for_each_rank(const std::function<void(const GroupStatus&, int rank)>& visit) const {
    for (const GroupStatus& group : jobs_.groups) {
      for (int rank = 0; rank < std::ssize(group.ranks); ++rank) visit(group, rank);
    }
  }

  // A rank that has not answered has no sample, since a zero would look like a counter's reset.
  void add_for_answered(std::string_view name, std::string_view help,
                        const std::function<std::string(const RankStatus&)>& value_of) {
    begin(name, help);
    for_each_rank([&](const GroupStatus& group, int rank) {
      if (group.ranks[rank].state == RankStatus::State::answered)
        add(labels_of(group, rank), value_of(group.ranks[rank]));
    });
  }

  void add_count(std::string_view name, std::string_view help, std::uint64_t Statistics::* count) {
    add_for_answered(name, help,
                     [count](const RankStatus& rank) { return concat(rank.statistics.*count); });
  }

 private:
  std::ostream& out_;
  const tools::RunningJobs& jobs_;
  std::string name_;
};

}  // namespace

void print_metrics(std::ostream& out, const tools::RunningJobs& jobs) {
  Metrics metrics(out, jobs);
  metrics.begin("rank_up", "Whether the rank has answered.");
  metrics.for_each_rank([&](const GroupStatus& group, int rank) {
    const bool is_up = group.ranks[rank].state == RankStatus::State::answered;
    metrics.add(labels_of(group, rank), is_up ? "1" : "0");
  });
  metrics.add_for_answered("failed", "Whether the rank's communicator has failed.",
                           [](const RankStatus& rank) { return rank.error.empty() ? "0" : "1"; });
  metrics.add_for_answered("current_call_seconds", "The time in the current call, or 0.",
                           [](const RankStatus& rank) { return seconds_text(rank.time_in_call); });
  metrics.add_count("collectives_total", "Collectives started.", &Statistics::collectives);
  metrics.add_count("collective_bytes_total", "The sizes of those collectives.",
                    &Statistics::collective_bytes);
  metrics.add_count("sends_total", "Messages sent.", &Statistics::sends);
  metrics.add_count("sent_bytes_total", "The sizes of the messages sent.", &Statistics::sent_bytes);
  metrics.add_count("receives_total", "Messages received.", &Statistics::receives);
  metrics.add_count("received_bytes_total", "The sizes of the messages received.",
                    &Statistics::received_bytes);
  metrics.add_for_answered("wait_seconds_total", "The time spent waiting for other ranks.",
                           [](const auto& rank) { return seconds_text(rank.statistics.waited); });

  metrics.begin("peer_wait_seconds_total", "The time spent waiting for the rank in `peer`.");
  metrics.for_each_rank([&](const GroupStatus& group, int rank) {
    const std::string labels = labels_of(group, rank);
    for (const auto& [peer, time] : group.ranks[rank].statistics.waited_for)
      metrics.add(concat(labels, ',', metric_label("peer", concat(peer))), seconds_text(time));
  });
  metrics.begin("straggler_ratio",
                "The part of the recent time that others have lost by the rank.");
  for (const GroupStatus& group : jobs.groups) {
    for (const auto& [rank, share] : group.stragglers)
      metrics.add(labels_of(group, rank), decimal(share, 4));
  }
}

}  // namespace gloo_rocm::bench
