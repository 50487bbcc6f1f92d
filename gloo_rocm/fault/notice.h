// Delivers one notice to some ranks of a group. Each rank first gets a short time, which is all
// that a sender waits for. Ranks that were not reached are then tried for as long as the notice
// exists, or until they count as silent.
#pragma once

#include <functional>
#include <list>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "control/rpc.h"
#include "gloo_rocm/core/rank_map.h"

namespace gloo_rocm {

/// Everything here needs the event loop's lock.
class Notice {
 public:
  struct Config {
    std::vector<int> ranks;
    std::string body;

    /// Whether the notice must reach the next living rank, however many ranks before it are gone.
    bool skips_to_next_living = false;

    /// Is called once is_sent(), and again once is_done().
    std::function<void()> on_change;
  };

  Notice(EventLoop& loop, RankMap group, Config config);

  bool is_sent() const { return first_.is_done(); }
  bool is_done() const { return is_sent() && (!second_ || second_->is_done()); }

 private:
  Rpc::Config rpc(std::chrono::milliseconds time_for_each);
  void on_refusal(int rank);
  void try_again() noexcept;

  const RankMap group_;
  const Config config_;
  std::set<int> called_;
  std::set<int> unreached_;
  std::set<int> gone_;
  int distance_ = 1;  // To the next rank that may be alive.
  Rpc first_;
  std::optional<Rpc> second_;
};

/// The notices of a job that are on their way. Everything here needs the event loop's lock.
class Notices final : public Handler {
 public:
  using Handler::Handler;

  void send(const RankMap& group, std::vector<int> ranks, const WireWriter& body);

  /// Waits until all notices are sent.
  void flush(EventLoop::Lock& lock);

 private:
  void advance() noexcept override;

  std::list<Notice> notices_;
};

/// The ranks to which each rank passes a notice on, so that it reaches all ranks over P log P
/// connections, however many ranks start it.
std::vector<int> ranks_at_powers_of_two(Group group);

}  // namespace gloo_rocm
