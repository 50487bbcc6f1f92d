#include "gloo_rocm/engine/engine.h"

#include <utility>

#include "rendezvous/failure.h"

namespace gloo_rocm {

Engine::Engine(std::shared_ptr<Switchboard> switchboard, Directory directory)
    : mesh_(std::move(switchboard), std::move(directory)), collectives_(mesh_), mailbox_(mesh_) {}

void Engine::post(Posted operation) {
  {
    const std::lock_guard lock(posted_mutex_);
    posted_.push_back(operation);
    has_posted_ = true;
  }
  mesh_.bell().ring();
}

void Engine::wind_down() noexcept {
  is_winding_down_ = true;
  mesh_.bell().ring();
}

void Engine::take_posted() noexcept {
  std::vector<Posted> taken;
  {
    const std::lock_guard lock(posted_mutex_);
    taken.swap(posted_);
    has_posted_ = false;
  }
  for (const Posted& posted : taken) std::visit([this](auto* each) { admit(*each); }, posted);
}

void Engine::admit(CollectiveCall& call) noexcept {
  if (failure_) return call.finish(failure_);
  try {
    collectives_.add(call);
  } catch (const std::exception&) {
    fail();
    call.finish(as_public(std::current_exception(), name_of(call.call.signature)));
  }
}

void Engine::admit(Message& message) noexcept {
  if (failure_) return message.finish(failure_);
  try {
    mailbox_.add(message);
  } catch (const std::exception&) {
    fail();
    message.finish(as_public(std::current_exception(), describe(message)));
  }
}

void Engine::answer_bell() {
  if (has_posted_) take_posted();
  for (const int peer : mesh_.take_news()) mailbox_.open_line(peer);
}

bool Engine::advance() noexcept {
  bool has_moved = false;
  bool is_in_collective = !collectives_.is_idle();
  try {
    if (mesh_.bell().take()) {
      answer_bell();
      has_moved = true;
    }
    if (context_) return conclude() || has_moved;
    is_in_collective = true;
    has_moved |= collectives_.advance();
    is_in_collective = false;
    if (mailbox_.needs_attention()) {
      has_moved |= mailbox_.advance();
      if (is_winding_down_ && collectives_.is_idle() && !has_moved)
        return mailbox_.cancel_unmatched();
    }
  } catch (const std::exception&) {
    fail(is_in_collective || (mailbox_.is_idle() && !collectives_.is_idle()));
    return true;
  }
  return has_moved;
}

Deadline Engine::watch(std::vector<pollfd>& events) noexcept {
  try {
    mesh_.bell().watch(events);
    if (context_) return Deadline::never();
    return std::min(collectives_.watch(events), mailbox_.watch(events));
  } catch (const std::exception&) {
    fail();
    return Deadline::now();
  }
}

// What happened before the watches were set wakes nobody. Another rank's failure counts only now,
// so that a call which needs nothing more from the others still succeeds.
bool Engine::look_again() noexcept {
  const bool has_moved = advance();
  wake_peers();
  if (has_moved || context_ || is_idle()) return has_moved;
  if (mesh_.verdict()) {
    stop(!collectives_.is_idle());
    return true;
  }
  bool is_in_collective = true;
  try {
    collectives_.check_timeout();
    is_in_collective = false;
    mailbox_.check_timeouts();
    return false;
  } catch (const std::exception&) {
    fail(is_in_collective);
    return true;
  }
}

void Engine::unwatch(const std::vector<pollfd>& events) noexcept {
  mesh_.bell().unwatch(events);
  collectives_.unwatch(events);
  mailbox_.unwatch(events);
}

void Engine::fail(bool blames_collective) noexcept {
  if (context_) return;
  mesh_.report(std::current_exception());
  stop(blames_collective);
}

void Engine::stop(bool blames_collective) noexcept {
  try {
    context_ = blames_collective ? collectives_.context() : mailbox_.context();
  } catch (const std::bad_alloc&) {
    context_.emplace("a call failed");  // Short enough to need no allocation.
  }
  collectives_.abandon();
  mailbox_.abandon();
}

// Calls end only once the other ranks have been told, since this process may exit right after.
bool Engine::conclude() noexcept {
  if (failure_ || !mesh_.verdict()) return false;
  failure_ = as_public(mesh_.verdict(), *context_);
  collectives_.fail_all(failure_);
  mailbox_.fail_all(failure_);
  return true;
}

}  // namespace gloo_rocm
