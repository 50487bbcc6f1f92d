// What the members and the newcomers of a growing group do alike. The larger group is a new job:
// all its ranks run an ordinary bootstrap, and until that has succeeded the old group is untouched.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "gloo_rocm/communicator_impl.h"

namespace gloo_rocm::detail {

class LargerGroup {
 public:
  /// How the root's unique ID gets around, and what may end the bootstrap early.
  struct Hooks {
    std::string unique_id{};                            ///< On all ranks but the root.
    std::function<void(const std::string&)> publish{};  ///< On the root.

    /// May throw. Once this rank has joined the root, its error ends the bootstrap on all ranks.
    std::function<void(bool has_joined)> poll{};
  };

  /// How long each step of an attempt may take. It bounds what a newcomer that hangs can cost.
  static std::chrono::milliseconds time_for_step(const Settings& settings);

  /// Starts to listen. `settings` has the rank and the size in the larger group, of which the
  /// first `members` ranks were there before.
  LargerGroup(Settings settings, const Meeting& meeting, int members);

  /// Returns once all ranks have a communicator that works, as far as this rank can tell.
  void start(Hooks hooks);

  /// A barrier, which the members enter once they have agreed to use the larger group.
  void confirm();

  std::unique_ptr<CommunicatorImpl> take() { return std::move(communicator_); }

 private:
  const int members_;
  const std::shared_ptr<Job> job_;
  Participant self_;
  std::unique_ptr<CommunicatorImpl> communicator_;
};

}  // namespace gloo_rocm::detail
