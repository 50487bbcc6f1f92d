// Leaves groups in good order if the process calls exit() without destroying their communicators.
#pragma once

#include <cstdint>
#include <list>
#include <memory>

namespace gloo_rocm {

class Engine;

/// For as long as it exists, exit() lets the engine's sends end, and says goodbye for its rank.
class AtExit {
 public:
  explicit AtExit(Engine& engine);
  AtExit(const AtExit&) = delete;
  AtExit& operator=(const AtExit&) = delete;
  ~AtExit();

  /// Libraries that calls need, and that clean up at exit too.
  enum class Library : std::uint8_t { none, openssl, gpu };

  /// Has this library's exit handler run before that of `library`, which has been started. Exit
  /// handlers run in reverse order of registration.
  static void run_before(Library library);

 private:
  struct Registry;

  std::shared_ptr<Registry> registry_;
  std::list<Engine*>::iterator entry_;
};

}  // namespace gloo_rocm
