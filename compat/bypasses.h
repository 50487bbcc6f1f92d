// Spares the vote to an allreduce that comes again and again, which halves the time of a small one.
//
// Calls with one key are in one order on all ranks, so on a communicator of their own they need no
// vote. Nor does an allreduce need one to wait for all ranks. There are at most two such
// communicators: one stays with the first tag that earns it, and one passes from object to object.
#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <mutex>

#include "compat/collectives.h"
#include "compat/group.h"

namespace gloo::compat {

/// The sequencer's lock guards it.
class Bypasses {
 public:
  /// Null if calls with this key need a vote.
  gloo_rocm::Communicator* find(Key key) const;

  // All ranks call these two alike, one thread at a time, and so come to the same bypasses.

  /// For each call that a vote has chosen.
  void count(const Request& request);

  /// May run collectives, for which it releases the lock. It holds that again unless it throws.
  void open_if_due(Group& group, std::unique_lock<std::mutex>& lock);

 private:
  struct User {
    Key key = -1;
    bool is_object = false;
    std::weak_ptr<void> slot_holder;
  };

  struct Bypass {
    User user;
    gloo_rocm::Communicator* ranks = nullptr;
  };

  std::array<Bypass, 2> bypasses_;

  // Of the latest allreduces that needed a vote.
  User candidate_;
  int streak_ = 0;
  std::chrono::milliseconds timeout_{};
};

}  // namespace gloo::compat
