#include "gloo_rocm/at_exit.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "gloo_rocm/engine/engine.h"
#include "support/thread.h"

namespace gloo_rocm {

struct AtExit::Registry {
  // In a forked child this finds an empty registry.
  static void run() noexcept try {
    const std::shared_ptr<Registry> self = per_process<Registry>();
    // Flushes without the lock: a pending split may make or destroy a communicator meanwhile.
    for (const std::weak_ptr<Engine>& each : self->list()) {
      if (const std::shared_ptr<Engine> engine = each.lock()) engine->flush();
    }
    const std::lock_guard lock(self->mutex);
    for (const Engine* engine : self->engines) engine->connections().job()->say_goodbye();
  } catch (const std::exception&) {
    return;  // Without a goodbye, the other ranks report this rank as dead.
  }

  std::vector<std::weak_ptr<Engine>> list() {
    const std::lock_guard lock(mutex);
    std::vector<std::weak_ptr<Engine>> all;
    for (Engine* engine : engines) all.push_back(engine->weak_from_this());
    return all;
  }

  std::mutex mutex;
  std::list<Engine*> engines;
};

void AtExit::run_before(Library library) {
  static std::array<std::atomic<bool>, 3> have_handlers;
  std::atomic<bool>& has_handler = have_handlers[static_cast<std::size_t>(library)];
  if (!has_handler.exchange(true) && std::atexit(Registry::run) != 0) has_handler = false;
}

AtExit::AtExit(Engine& engine) : registry_(per_process<Registry>()) {
  run_before(engine.connections().job()->tls() != nullptr ? Library::openssl : Library::none);
  const std::lock_guard lock(registry_->mutex);
  entry_ = registry_->engines.insert(registry_->engines.end(), &engine);
}

AtExit::~AtExit() {
  const std::lock_guard lock(registry_->mutex);
  registry_->engines.erase(entry_);
}

}  // namespace gloo_rocm
