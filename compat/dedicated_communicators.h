// Gives a repeated allreduce a communicator of its own, which halves the time of a small allreduce.
//
// Calls with one key are in the same order on all ranks, and an allreduce waits for all ranks by
// itself. So on a dedicated communicator it needs no vote of the Sequencer. There are at most two:
// the first stays with the first tag that is repeated often enough, and the second passes from one
// algorithm object to the next.
#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <mutex>

#include "compat/collectives.h"
#include "compat/communicators.h"

namespace gloo::compat {

/// The sequencer's lock guards it.
class DedicatedCommunicators {
 public:
  /// Null if calls with this key need a vote.
  gloo_rocm::Communicator* find(Key key) const;

  // All ranks make the same calls of the next two, one thread at a time, so all ranks dedicate
  // their communicators to the same keys.

  /// Call it for each request that a vote has chosen.
  void count(const Request& request);

  /// May run collectives, for which it releases the lock. It locks again unless it throws.
  void open_if_due(Communicators& communicators, std::unique_lock<std::mutex>& lock);

 private:
  struct User {
    Key key = -1;
    bool is_object = false;
    std::weak_ptr<void> slot_holder;
  };

  struct Entry {
    User user;
    gloo_rocm::Communicator* comm = nullptr;
  };

  std::array<Entry, 2> entries_;

  // The latest allreduce that needed a vote, how often in a row it came, and its timeout.
  User candidate_;
  int streak_ = 0;
  std::chrono::milliseconds timeout_{};
};

}  // namespace gloo::compat
