// Leaves groups in good order if the process calls exit() without destroying their communicators.
#pragma once

#include <cstdint>
#include <list>
#include <memory>

namespace gloo_rocm {

class Engine;

/// While an AtExit exists, exit() first finishes the engine's pending sends, and then tells the
/// failure detector of other ranks that this rank is leaving, not dying.
class AtExit {
 public:
  explicit AtExit(Engine& engine);
  AtExit(const AtExit&) = delete;
  AtExit& operator=(const AtExit&) = delete;
  ~AtExit();

  /// Libraries that pending calls need, and that have exit handlers of their own.
  enum class Library : std::uint8_t { none, openssl, gpu };

  /// Makes gloo_rocm's exit handler run before that of `library`, which must be initialised
  /// already. Exit handlers run in reverse order of registration.
  static void run_before(Library library);

 private:
  struct Registry;

  std::shared_ptr<Registry> registry_;
  std::list<Engine*>::iterator entry_;
};

}  // namespace gloo_rocm
