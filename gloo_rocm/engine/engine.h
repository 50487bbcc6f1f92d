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
#include "gloo_rocm/engine/tagged_collectives.h"
#include "gloo_rocm/p2p/point_to_point.h"

namespace gloo_rocm {

class Engine {
 public:
  Engine(std::shared_ptr<Switchboard> switchboard, Directory directory);

  // For any thread.

  const Mesh& mesh() const { return mesh_; }
  Algorithm last_algorithm() const { return last_algorithm_.load(std::memory_order_relaxed); }

  /// Leaves an operation for the driving thread. Throws if it is closed, or lacks memory.
  using Posted = std::variant<CollectiveCall*, P2pCall*>;
  void post(Posted operation);
  bool has_posted() const { return has_posted_; }

  /// Has the driving thread look at everything again.
  void nudge() noexcept { mesh_.bell().ring(); }

  /// From now on, receives that nothing has matched are cancelled once all else is done.
  void wind_down() noexcept;

  // For the driving thread.

  /// Starts an operation, after all that were posted.
  void add(CollectiveCall& call) noexcept { add_after_posted(call); }
  void add(P2pCall& message) noexcept { add_after_posted(message); }

  /// Once it is idle: refuses all further operations, and returns true, unless one has been posted.
  bool try_to_close() noexcept;

  /// For a process that exits.
  bool is_sending() const { return p2p_.is_sending(); }
  void linger() noexcept { p2p_.linger(); }

  bool is_idle() const { return are_collectives_idle() && p2p_.is_idle(); }

  /// False while only the service thread can bring anything new.
  bool is_worth_spinning() const { return !context_ && !collectives_.awaits_links(); }

  /// Does some of what can be done without waiting. True if there was anything.
  bool advance() noexcept;

  /// Tells sleeping peers what has been sent since the last time. Due before any longer wait.
  void wake_peers() {
    collectives_.wake_peers();
    if (tagged_) tagged_->wake_peers();
  }

  /// To sleep: watch(), look_again(), poll `events` unless that found something, and unwatch().
  Deadline watch(std::vector<pollfd>& events) noexcept;
  bool look_again() noexcept;
  void unwatch(const std::vector<pollfd>& events) noexcept;

  /// Gives up because of `error`, which is none of a particular call's.
  void fail(const std::exception_ptr& error) noexcept { fail(error, Part::either); }

 private:
  enum class Part : std::uint8_t { collectives, tagged, messages, either };

  template <class Op>
  void add_after_posted(Op& operation) noexcept {
    if (has_posted_) take_posted();
    admit(operation);
  }

  bool are_tagged_idle() const { return !tagged_ || tagged_->is_idle(); }
  bool are_collectives_idle() const { return collectives_.is_idle() && are_tagged_idle(); }

  void admit(CollectiveCall& call) noexcept;
  void admit(P2pCall& message) noexcept;
  void take_posted() noexcept;
  bool answer_bell();
  bool advance_messages();
  bool must_heed_verdict();

  /// Runs a step of one part, which says whether anything has moved. What it throws fails the
  /// engine.
  template <class Step>
  bool attempt(Part part, Step step) noexcept;

  void fail(const std::exception_ptr& error, Part part) noexcept;
  void stop(Part part) noexcept;
  std::string context_of(Part part) const;
  bool conclude() noexcept;

  Mesh mesh_;
  std::atomic<Algorithm> last_algorithm_ = Algorithm::automatic;
  Collectives collectives_;
  std::unique_ptr<TaggedCollectives> tagged_;  // Made on first use.
  PointToPoint p2p_;

  std::mutex posted_mutex_;
  std::vector<Posted> posted_;
  bool is_closed_ = false;
  std::atomic<bool> has_posted_ = false;
  std::atomic<bool> is_winding_down_ = false;

  bool is_awaiting_ = false;  // The journal names ranks.
  std::optional<Deadline> end_of_reprieve_;
  std::optional<std::string> context_;  // Set from when it has stopped and awaits the verdict.
  std::exception_ptr failure_;          // What all calls end with from then on.
};

}  // namespace gloo_rocm
