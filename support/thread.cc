#include "support/thread.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include <system_error>
#include <utility>

#include "gloo_rocm/error.h"
#include "support/text.h"

namespace gloo_rocm {

std::thread start_thread(const char* name, std::function<void()> body) {
  // The new thread inherits the mask. SIGSEGV and the like stay unblocked, or the program's
  // handlers for them would not run.
  sigset_t signals{};
  ::sigfillset(&signals);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) ::sigdelset(&signals, fault);
  const BlockedSignals blocked(signals);
  try {
    return std::thread([name, run = std::move(body)] {
      ::pthread_setname_np(::pthread_self(), name);
      run();
    });
  } catch (const std::system_error& error) {
    throw Error(concat("cannot start a thread: ", error.code().message(), " (",
                       describe_limit("ulimit -u", RLIMIT_NPROC), " and ",
                       describe_limit("ulimit -v", RLIMIT_AS, 1024), ")"));
  }
}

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

void Notifier::unwatch(const std::vector<pollfd>& events) {
  is_watched_ = false;
  eventfd_t count = 0;
  if (index_ < events.size() && events[index_].revents != 0) ::eventfd_read(counter_.get(), &count);
}

}  // namespace gloo_rocm
