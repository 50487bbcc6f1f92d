#include "gloo_rocm/exit_duty.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "gloo_rocm/engine/engine.h"
#include "support/thread.h"

namespace gloo_rocm {

struct ExitDuty::Register {
  // In a forked child this finds an empty one.
  static void discharge() noexcept try {
    const std::shared_ptr<Register> self = per_process<Register>();
    // Without the lock, since a split that goes on meanwhile makes or drops a communicator.
    for (const std::weak_ptr<Engine>& each : self->list()) {
      if (const std::shared_ptr<Engine> engine = each.lock()) engine->flush();
    }
    const std::lock_guard lock(self->mutex);
    for (const Engine* engine : self->engines) {
      Switchboard& switchboard = *engine->mesh().switchboard();
      const ServiceThread::Lock service = switchboard.thread().lock();
      if (Lifelines* lifelines = switchboard.lifelines()) lifelines->say_goodbye();
    }
  } catch (const std::exception&) {
    return;  // The others take it for a death.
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

void ExitDuty::come_before(Library library) {
  static std::array<std::atomic<bool>, 3> have_handlers;
  std::atomic<bool>& has_handler = have_handlers[static_cast<std::size_t>(library)];
  if (!has_handler.exchange(true) && std::atexit(Register::discharge) != 0) has_handler = false;
}

ExitDuty::ExitDuty(Engine& engine) : register_(per_process<Register>()) {
  come_before(engine.mesh().switchboard()->tls() != nullptr ? Library::openssl : Library::none);
  const std::lock_guard lock(register_->mutex);
  entry_ = register_->engines.insert(register_->engines.end(), &engine);
}

ExitDuty::~ExitDuty() {
  const std::lock_guard lock(register_->mutex);
  register_->engines.erase(entry_);
}

}  // namespace gloo_rocm
