// Sends one notice or one query to many ranks, a few ranks at a time. Each gets a connection of its
// own, because a link may be in the middle of a frame, or may not exist.
//
// A rank's event loop answers whatever the rank's other threads are doing. So a rank that does not
// answer is gone, stopped or cut off, rather than busy.
#pragma once

#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <list>
#include <vector>

#include "control/connector.h"

namespace gloo_rocm {

enum class RpcOutcome : std::uint8_t { answered, refused, silent };

class Rpc final : public Handler {
 public:
  struct Reply {
    int rank = 0;
    RpcOutcome outcome = RpcOutcome::silent;
    WireReader body{{}};

    /// If so, a refusal may have come from another host that has one of the rank's addresses.
    bool has_silent_route = false;

    /// The connector must be done.
    static Reply of(int rank, Connector& connector);
  };

  struct Config {
    /// Says what to send to a rank, and where. It is called when that rank's turn has come.
    std::function<Connector::Target(int rank)> target;

    /// A notice counts as answered once it is sent. It may call() further ranks, and returns false
    /// to end the RPC early.
    std::function<bool(Reply&)> on_reply{};

    /// May destroy the RPC.
    std::function<void()> on_done{};

    Deadline deadline = Deadline::never();

    /// How many ranks are asked at once.
    std::size_t window = 16;
  };

  /// The window for asking a group that may be healthy, whose links must not lack descriptors.
  static std::size_t window_beside_calls();

  Rpc(EventLoop& loop, const std::vector<int>& ranks, Config config)
      : Handler(loop), config_(std::move(config)), waiting_(ranks.begin(), ranks.end()) {}

  void call(int rank) { waiting_.push_back(rank); }

  bool is_done() const { return is_done_; }

  /// Why the RPC has ended early: this process lacks a descriptor or memory, or `on_reply` threw.
  const std::exception_ptr& error() const { return error_; }

  /// Blocks another thread until the RPC is done.
  void finish(EventLoop::Lock& lock) {
    wait(lock, Deadline::never(), [this] { return is_done_; });
  }

 private:
  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& events) const override;
  bool collect_replies();
  void start_calls();

  Config config_;
  std::deque<int> waiting_;
  std::list<std::pair<int, Connector>> calls_;
  bool is_done_ = false;
  std::exception_ptr error_;
};

}  // namespace gloo_rocm
