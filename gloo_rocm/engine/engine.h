// All that one communicator has under way, as a machine that never blocks and never throws. One
// thread at a time drives it, and decides how to wait.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gloo_rocm/engine/collectives.h"
#include "gloo_rocm/messages/mailbox.h"

namespace gloo_rocm {

class Engine {
 public:
  Engine(std::shared_ptr<Switchboard> switchboard, Directory directory);

  // For any thread.

  const Mesh& mesh() const { return mesh_; }
  Algorithm last_algorithm() const { return collectives_.last_algorithm(); }

  /// Leaves an operation for the driving thread. It throws only if that takes memory it cannot get.
  using Posted = std::variant<CollectiveCall*, Message*>;
  void post(Posted operation);
  bool has_posted() const { return has_posted_; }

  /// From now on, receives that nothing has matched are cancelled once all else is done.
  void wind_down() noexcept;

  // For the driving thread.

  /// Starts an operation, after all that were posted.
  void add(CollectiveCall& call) noexcept { add_after_posted(call); }
  void add(Message& message) noexcept { add_after_posted(message); }

  bool is_idle() const { return collectives_.is_idle() && mailbox_.is_idle(); }

  /// False while only the service thread can bring anything new.
  bool is_worth_spinning() const { return !context_ && !collectives_.awaits_links(); }

  /// Does some of what can be done without waiting. True if there was anything.
  bool advance() noexcept;

  /// Tells sleeping peers what has been sent since the last time. Due before any longer wait.
  void wake_peers() const { collectives_.wake_peers(); }

  /// To sleep: watch(), look_again(), poll `events` unless that found something, and unwatch().
  Deadline watch(std::vector<pollfd>& events) noexcept;
  bool look_again() noexcept;
  void unwatch(const std::vector<pollfd>& events) noexcept;

  /// Gives up because of the current exception.
  void fail() noexcept { fail(!collectives_.is_idle()); }

 private:
  template <class Op>
  void add_after_posted(Op& operation) noexcept {
    if (has_posted_) take_posted();
    admit(operation);
  }

  void admit(CollectiveCall& call) noexcept;
  void admit(Message& message) noexcept;
  void take_posted() noexcept;
  void answer_bell();
  void fail(bool blames_collective) noexcept;
  void stop(bool blames_collective) noexcept;
  bool conclude() noexcept;

  Mesh mesh_;
  Collectives collectives_;
  Mailbox mailbox_;

  std::mutex posted_mutex_;
  std::vector<Posted> posted_;
  std::atomic<bool> has_posted_ = false;
  std::atomic<bool> is_winding_down_ = false;

  std::optional<std::string> context_;  // Set from when it has stopped and awaits the verdict.
  std::exception_ptr failure_;          // What all calls end with from then on.
};

}  // namespace gloo_rocm
