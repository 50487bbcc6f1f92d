#include "gloo_rocm/mesh/porter.h"

#include <sys/eventfd.h>

#include <utility>

namespace gloo_rocm {

Porter::Porter(ServiceThread& thread, Doorway& doorway, Token token, Dispatch dispatch)
    : Errand(thread), doorway_(doorway), token_(std::move(token)), dispatch_(std::move(dispatch)) {
  fill_reserve();
}

void Porter::lend_reserve() {
  ++loans_;
  reserve_ = {};
}

void Porter::restore_reserve() noexcept {
  if (--loans_ == 0) fill_reserve();
  poke();
}

void Porter::advance() noexcept {
  if (loans_ > 0) return;
  rest_.reset();
  try {
    while (loans_ == 0 && let_one_in()) continue;
  } catch (const std::exception&) {
    rest_ = Deadline::after(std::chrono::milliseconds(100));
  }
  // At the limit, accept() fails even if nobody has come. This rank's own visits must not get the
  // reserve that was freed for that.
  if (loans_ == 0) fill_reserve();
}

bool Porter::fill_reserve() noexcept {
  for (Descriptor& spare : reserve_) {
    if (!spare) spare = Descriptor(::eventfd(0, EFD_CLOEXEC));
  }
  return static_cast<bool>(reserve_.back());
}

// A rank for which there is no room is told to come again, and then finds the reserve's.
bool Porter::let_one_in() {
  std::optional<Visitor> visitor;
  try {
    visitor = doorway_.next(token_);
  } catch (const Error&) {
    shortage_ = std::current_exception();
    if (!std::exchange(reserve_, {}).front()) throw;
    return true;
  }
  if (!visitor) return false;
  if (fill_reserve()) shortage_ = nullptr;
  dispatch_(std::move(*visitor), shortage_);
  return true;
}

Deadline Porter::watch(std::vector<pollfd>& events) const {
  if (loans_ == 0 && !rest_) doorway_.watch(events);
  return loans_ == 0 ? rest_.value_or(Deadline::never()) : Deadline::never();
}

}  // namespace gloo_rocm
