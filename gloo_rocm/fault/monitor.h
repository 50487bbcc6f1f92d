// The monitoring connections of one rank: the sockets and the clock behind its FailureDetector,
// and behind its DeathReports.
//
// Each message on such a connection is a flag for "goodbye" and a list of agreements in which the
// sender has voted. TCP delivers them before the end of the connection, so whoever sees a rank die
// also knows where that rank has voted.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <optional>
#include <set>

#include "control/listener.h"
#include "gloo_rocm/core/rank_map.h"
#include "gloo_rocm/fault/death_reports.h"
#include "gloo_rocm/fault/detector.h"
#include "gloo_rocm/fault/notice.h"

namespace gloo_rocm {

class Monitor final : public Handler, private FailureDetector::Owner, private DeathReports::Owner {
 public:
  Monitor(Listener& listener, Notices& notices, const RankMap& job,
          std::function<void(int rank)> on_death, std::function<void()> on_all_peers_gone);
  ~Monitor() override { say_goodbye(); }

  const FailureDetector& detector() const { return detector_; }
  const std::set<int>& dead() const { return reports_.dead(); }
  bool has_left() const { return has_left_; }

  /// Another rank has connected in order to monitor this rank.
  void accept(int rank, Connection connection);

  /// `body` has been read up to its topic, which is that of deaths.
  void on_notice(int from, WireReader& body);

  /// Monitors none of these ranks from now on, and ignores the deaths that they report.
  void skip(const std::vector<int>& ranks);

  /// Must be called before this rank votes in `agreement`. False if it must not vote, because its
  /// goodbye has said that it has not.
  bool announce_vote(std::uint64_t agreement);

  /// Closes all connections for good.
  void say_goodbye() noexcept;

 private:
  struct Peer {
    int rank;
    Connection connection;
    FailureDetector::Direction direction;
    FailureDetector::Votes votes{};
  };

  void connect(int rank, std::chrono::milliseconds timeout) override;
  void on_death(int rank) override { reports_.on_found(rank, Clock::now()); }
  void on_all_peers_gone() override { on_all_peers_gone_(); }
  void tell(const std::vector<int>& ranks, const std::vector<int>& dead,
            bool is_broadcast) override;
  void on_news_of_death(int rank) override { on_death_(rank); }

  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& events) const override;
  void add(int rank, Connection connection, FailureDetector::Direction direction);
  void finish_connecting();
  static std::optional<FailureDetector::Closure> read(Peer& peer);

  Listener& listener_;
  Notices& notices_;
  const RankMap& job_;
  std::function<void(int)> on_death_;
  std::function<void()> on_all_peers_gone_;
  std::set<int> left_out_;
  FailureDetector detector_;
  DeathReports reports_;
  std::list<Peer> peers_;
  std::optional<Connector> connector_;
  int connector_rank_ = 0;
  std::deque<std::uint64_t> votes_;
  bool has_left_ = false;
};

}  // namespace gloo_rocm
