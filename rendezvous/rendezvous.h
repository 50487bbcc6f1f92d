// How the root's unique ID reaches the other ranks: through a store, or through the caller's own
// broadcast. Only the thread that makes the communicator uses it, without the event loop's lock.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "gloo_rocm/store.h"
#include "rendezvous/bootstrap_protocol.h"
#include "support/clock_ticker.h"

namespace gloo_rocm {

/// Every release uses this key, so that ranks of two releases find out that they differ.
inline constexpr const char* kUniqueIdKey = "gloo_rocm.invitation";

/// The value that `key` has now, or empty. To some stores a timeout of zero means no timeout.
inline std::string peek(Store& store, const std::string& key,
                        std::chrono::milliseconds timeout = std::chrono::milliseconds(1)) {
  return store.wait(key, timeout) ? store.get(key) : "";
}

class Rendezvous {
 public:
  /// Who else may have used this rendezvous.
  enum class Users : std::uint8_t {
    this_start,    ///< Nobody, so the unique ID is never stale.
    this_program,  ///< The store is an object of the caller's.
    any_job,       ///< The store has a URL.
  };

  Rendezvous(std::string description, Users used_by)
      : name(std::move(description)), users(used_by) {}
  Rendezvous(const Rendezvous&) = delete;
  Rendezvous& operator=(const Rendezvous&) = delete;
  virtual ~Rendezvous() = default;

  virtual void publish(const std::string& unique_id) = 0;

  /// The unique ID of this rank's job, or else whatever is in its place. Empty if there is nothing
  /// after `timeout`. The root calls it too, before it publishes, to find a second root.
  virtual std::string fetch(std::chrono::milliseconds timeout) = 0;

  /// For a rank that is waiting. Throws if the bootstrap is to end, and otherwise returns when to
  /// call it again.
  virtual Deadline poll() = 0;

  /// Removes what this rank has written. After it, only it and poll() may be called.
  virtual void leave() {}

  /// Whether a root that has failed waits a moment, so that late ranks learn the cause.
  virtual bool tells_late_ranks() const { return true; }

  const std::string name;
  const Users users;

 private:
  // The time counts that calls of a store or a broadcast take.
  const std::shared_ptr<ClockTicker> ticker_ = per_process<ClockTicker>();
};

/// `close` is called on leaving. The root leaves before any rank can go on, so a store that the
/// root serves is closed before the next group can meet in it.
std::unique_ptr<Rendezvous> meet_in_store(Store& store, const Participant& self, std::string name,
                                          Rendezvous::Users users,
                                          std::function<void()> close = {});

/// On every rank but the root, this already waits for the broadcast.
std::unique_ptr<Rendezvous> meet_by_broadcast(UniqueIdBroadcast& broadcast, int rank,
                                              std::chrono::milliseconds timeout);

}  // namespace gloo_rocm
