// The monitoring connections of one rank: the sockets and the clock behind its FailureDetector.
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

#include "control/listener.h"
#include "gloo_rocm/core/rank_map.h"
#include "gloo_rocm/fault/detector.h"

namespace gloo_rocm {

class Monitor final : public Handler, private FailureDetector::Owner {
 public:
  Monitor(Listener& listener, const RankMap& job, std::function<void(int rank)> on_death,
          std::function<void()> on_all_peers_gone);
  ~Monitor() override { say_goodbye(); }

  const FailureDetector& detector() const { return detector_; }
  bool has_left() const { return has_left_; }

  /// Another rank has connected in order to monitor this rank.
  void accept(int rank, Connection connection);

  /// Monitors none of these ranks from now on.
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
  void on_death(int rank) override { on_death_(rank); }
  void on_all_peers_gone() override { on_all_peers_gone_(); }

  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& events) const override;
  void add(int rank, Connection connection, FailureDetector::Direction direction);
  void finish_connecting();
  static std::optional<FailureDetector::Closure> read(Peer& peer);

  Listener& listener_;
  const RankMap& job_;
  std::function<void(int)> on_death_;
  std::function<void()> on_all_peers_gone_;
  FailureDetector detector_;
  std::list<Peer> peers_;
  std::optional<Connector> connector_;
  int connector_rank_ = 0;
  std::deque<std::uint64_t> votes_;
  bool has_left_ = false;
};

}  // namespace gloo_rocm
