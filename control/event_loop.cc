#include "control/event_loop.h"

#include <sys/epoll.h>

#include <array>

#include "support/thread.h"

namespace gloo_rocm {

static_assert(POLLIN == EPOLLIN && POLLOUT == EPOLLOUT);

EventLoop::EventLoop()
    : epoll_(Descriptor::uninherited([] { return ::epoll_create1(EPOLL_CLOEXEC); })) {
  if (!epoll_) throw_system_error("cannot create an event descriptor");
  thread_ = start_thread("gloo_rocm links", [this] { run(); });
}

EventLoop::~EventLoop() {
  {
    const Lock held = lock();
    is_stopping_ = true;
  }
  notifier_.notify();
  thread_.join();
}

void EventLoop::sync(Lock& lock) {
  notifier_.notify();
  has_woken_.wait(lock, [this, before = wake_ups_] { return wake_ups_ != before; });
}

void EventLoop::run() {
  for (Lock held = lock(); !is_stopping_; ++wake_ups_, has_woken_.notify_all()) {
    try {
      await_events(held);
      dispatch();
    } catch (const std::exception&) {
      // Memory has run out. The handlers find that out for themselves, and report it.
      unlocked(held, [] { std::this_thread::sleep_for(std::chrono::milliseconds(10)); });
    }
  }
}

void EventLoop::await_events(Lock& lock) {
  const Deadline due = !ready_.empty()   ? Deadline::passed()
                       : timers_.empty() ? Deadline::never()
                                         : timers_.begin()->first;
  std::vector<pollfd> events{{epoll_.get(), POLLIN, 0}};
  notifier_.watch(events);
  unlocked(lock, [&] {
    wait_for(events, notifier_.take() ? Deadline::passed() : due);
    notifier_.unwatch(events);
  });
  std::array<epoll_event, 64> happened;
  const int count = ::epoll_wait(epoll_.get(), happened.data(), happened.size(), 0);
  for (int i = 0; i < count; ++i) {
    const auto watcher = watchers_.find(happened[i].data.fd);
    if (watcher != watchers_.end()) make_ready(watcher->second);
  }
  for (auto timer = timers_.begin(); timer != timers_.end() && timer->first.has_passed(); ++timer)
    make_ready(timer->second);
}

// Handlers that become ready meanwhile wait for the next pass, so that none starves the sockets.
void EventLoop::dispatch() {
  for (std::size_t left = ready_.size(); left > 0 && !ready_.empty(); --left) {
    const auto entry = ready_.begin();
    entry->is_ready = false;
    idle_.splice(idle_.end(), ready_, entry);
    advancing_ = &*entry;
    entry->handler->advance();
    advancing_ = nullptr;
    if (entry->handler == nullptr) {
      (entry->is_ready ? ready_ : idle_).erase(entry);
      continue;
    }
    entry->handler->has_advanced_.notify_all();
    try {
      watch(entry);
    } catch (const std::exception&) {
      make_ready(entry);
      throw;
    }
  }
}

void EventLoop::make_ready(Entries::iterator entry) noexcept {
  if (!std::exchange(entry->is_ready, true)) ready_.splice(ready_.end(), idle_, entry);
}

// Every socket is registered anew, since its number may have been closed and used again. Each
// registration fires once, so a socket that nobody watches any more cannot spin the loop.
void EventLoop::watch(Entries::iterator entry) {
  std::vector<pollfd> events;
  const Deadline due = entry->handler->watch(events);
  std::map<int, int> wanted;
  for (const pollfd& event : events) wanted[event.fd] |= event.events;
  unwatch(*entry);
  if (due != Deadline::never()) entry->timer = timers_.emplace(due, entry);
  for (const auto& [socket, mask] : wanted) {
    if (socket < 0) continue;
    entry->sockets.push_back(socket);
    watchers_.insert_or_assign(socket, entry);
    epoll_event event{static_cast<std::uint32_t>(mask) | EPOLLONESHOT, {.fd = socket}};
    if (::epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, socket, &event) != 0 &&
        ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket, &event) != 0) {
      throw_system_error("cannot watch a socket");
    }
  }
}

// A socket may have been closed, which has ended its registration, or passed to another handler.
void EventLoop::unwatch(Entry& entry) noexcept {
  if (entry.timer) timers_.erase(*std::exchange(entry.timer, std::nullopt));
  for (const int socket : entry.sockets) {
    const auto watcher = watchers_.find(socket);
    if (watcher != watchers_.end() && &*watcher->second == &entry) watchers_.erase(watcher);
  }
  entry.sockets.clear();
}

void EventLoop::release(int socket) noexcept {
  ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket, nullptr);
}

Handler::Handler(EventLoop& loop)
    : loop_(loop), entry_(loop.ready_.insert(loop.ready_.end(), EventLoop::Entry{this})) {
  wake();
}

Handler::~Handler() {
  loop_.unwatch(*entry_);
  entry_->handler = nullptr;
  if (loop_.advancing_ != &*entry_) (entry_->is_ready ? loop_.ready_ : loop_.idle_).erase(entry_);
}

void Handler::wake() noexcept {
  loop_.make_ready(entry_);
  if (std::this_thread::get_id() != loop_.thread_.get_id()) loop_.notifier_.notify();
}

bool Handler::wait(EventLoop::Lock& lock, Deadline deadline, const std::function<bool()>& is_done) {
  while (!is_done()) {
    if (deadline.has_passed()) return false;
    has_advanced_.wait_for(lock, deadline.longest_sleep());
  }
  return true;
}

}  // namespace gloo_rocm
