#include "support/thread.h"

#include <sys/eventfd.h>

namespace gloo_rocm {

Notifier::Notifier() : counter_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!counter_) throw_system_error("cannot create an event descriptor");
}

void Notifier::notify() noexcept {
  is_notified_ = true;
  if (is_watched_.exchange(false)) ::eventfd_write(counter_.get(), 1);
}

void Notifier::watch(std::vector<pollfd>& events) {
  index_ = events.size();
  events.push_back({counter_.get(), POLLIN, 0});
  is_watched_ = true;
}

void Notifier::unwatch(std::span<const pollfd> events) {
  is_watched_ = false;
  eventfd_t count = 0;
  if (index_ < events.size() && events[index_].revents != 0) ::eventfd_read(counter_.get(), &count);
}

}  // namespace gloo_rocm
