// Creates a context's communicators: at once, or for a lazy device on a thread of its own.
#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <thread>

#include "compat/communicators.h"
#include "gloo/compat/connect.h"

namespace gloo::compat {

class Bootstrap {
 public:
  Bootstrap(gloo_rocm::Options options, BootstrapCallbacks callbacks, bool is_deferred);

  /// Waits a second for a group that has not formed, since other ranks may need it, and then gives
  /// up.
  ~Bootstrap();

  /// Waits for the communicators, and returns them. Throws IoException on failure. Call it once.
  std::unique_ptr<Communicators> finish() { return communicators_.get(); }

  enum class Stage : std::uint8_t { fetching, joining, abandoned };

 private:
  std::shared_ptr<std::atomic<Stage>> stage_ = std::make_shared<std::atomic<Stage>>();
  std::future<std::unique_ptr<Communicators>> communicators_;
  std::thread thread_;
};

}  // namespace gloo::compat
