// A job whose ranks run the real FailureDetector, DeathReports and Agreement, on a simulated
// network with a virtual clock. A seed decides everything, so a failing schedule can be run again.
//
// The network is TCP's: a packet that is lost, or meets a partition, is sent again after a timeout
// that doubles, from 1 s while connecting and from 200 ms later. A host whose rank has ended
// refuses connections. A stopped rank's kernel still takes packets, and the rank handles them when
// it resumes.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "gloo_rocm/fault/agreement.h"
#include "gloo_rocm/fault/death_reports.h"
#include "gloo_rocm/fault/detector.h"

namespace gloo_rocm {

class Simulation {
 public:
  using Time = Clock::time_point;
  using Duration = Clock::duration;

  struct Config {
    int size = 2;
    int ranks_per_host = 1;
    int loss_percent = 0;
    Duration longest_delay = std::chrono::milliseconds(1);  ///< Of one packet.
    std::chrono::milliseconds shrink_timeout{2000};
  };

  /// What has become of a rank.
  struct Outcome {
    bool is_dead = false;
    bool has_left = false;
    bool has_called_shrink = false;
    bool is_shrinking = false;
    Time end_of_shrink{};
    std::optional<std::vector<int>> members;
    std::string error;           ///< Of its last shrink.
    std::map<int, Time> deaths;  ///< The ranks that it has heard to be dead, and when.
    std::optional<int> monitored;
    bool is_alone = false;
  };

  Simulation(Config config, std::uint64_t seed);
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation();

  /// From 0 up to, but not including, `end`.
  int random(int end) { return static_cast<int>(random_() % end); }
  Duration random(Duration end) { return Duration(random_() % end.count()); }

  void after(Duration delay, std::function<void()> action);

  /// Runs until nothing is left to happen. False if that takes longer than any schedule may,
  /// or if a living rank is then still in shrink.
  bool run();

  void kill(int rank);

  /// The rank says goodbye, and its process ends after `exit_time`.
  void leave(int rank, Duration exit_time = {});

  void stop(int rank, Duration duration);
  void shrink(int rank);

  /// A firewall resets the connection through which `rank` monitors another.
  void reset_monitor(int rank);

  /// Hosts reach each other only while they are on the same side. All begin on side 0.
  void move_host(int host, int side) { sides_[host] = side; }

  /// Packets between these two hosts are lost from now on.
  void cut(int host, int other) { cuts_.insert(std::minmax(host, other)); }

  Time now() const { return now_; }
  const Outcome& outcome(int rank) const;

  /// What has been seen that must never happen, in words.
  const std::vector<std::string>& violations() const { return violations_; }
  std::uint64_t events() const { return events_; }

  /// How many connections the ranks have opened, or have tried to.
  std::uint64_t connections() const { return connections_; }

  /// Called whenever a rank's shrink has returned members.
  std::function<void(int rank)> on_decision = [](int /*rank*/) {};

 private:
  struct Node;
  struct MonitorLink;

  int host_of(int rank) const { return rank / config_.ranks_per_host; }
  void send(int from, int to, std::function<void()> arrive,
            Duration timeout = std::chrono::milliseconds(200));
  void on_rank(int rank, const std::function<void()>& action);
  void end(int rank, FailureDetector::Closure closure);
  void close(MonitorLink& link, int end, FailureDetector::Closure closure);
  void connect(int from, int to, std::function<void()> arrive);
  void notify(int from, std::vector<int> ranks, const std::function<void(int)>& handle);
  void finish_shrink(int rank);

  Config config_;
  std::mt19937_64 random_;
  Time now_{std::chrono::hours(1)};
  std::multimap<Time, std::function<void()>> queue_;  // Equal times stay in order.
  std::uint64_t events_ = 0;
  std::uint64_t connections_ = 0;
  std::vector<int> sides_;
  std::set<std::pair<int, int>> cuts_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::deque<std::unique_ptr<MonitorLink>> links_;
  std::vector<std::string> violations_;
};

}  // namespace gloo_rocm
