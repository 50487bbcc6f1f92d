#include "transport/fabric/shared_endpoint.h"

#include <sched.h>
#include <sys/epoll.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <tuple>
#include <utility>

#include "support/host.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

// While another thread polls, every message would wake the endpoint's thread for nothing. So after
// this many polls it stands by, and only checks now and then whether they go on.
constexpr unsigned kPollsBeforeStandby = 32;
constexpr Clock::duration kStandby = 10ms;
constexpr Clock::duration kStandbyBesideSleepers = 1ms;

// Without a descriptor, the provider may have work left when a call ends.
constexpr Clock::duration kPollingAfterUse = 1s;

struct EndpointRegistry {
  std::mutex mutex;
  std::multimap<std::tuple<std::string, std::string, int>, std::weak_ptr<SharedEndpoint>> endpoints;
};

// Leak checkers can still reach it.
void keep_for_good(std::unique_ptr<FabricTransfers> transfers) {
  static std::mutex mutex;
  static auto& kept = *new std::vector<std::unique_ptr<FabricTransfers>>;
  const std::lock_guard lock(mutex);
  kept.push_back(std::move(transfers));
}

}  // namespace

std::shared_ptr<SharedEndpoint> SharedEndpoint::acquire(const Card& card, int number) {
  const auto registry = per_process<EndpointRegistry>();
  const std::lock_guard lock(registry->mutex);
  [[maybe_unused]] static const int status = std::atexit(stop_all_threads);
  std::erase_if(registry->endpoints, [](const auto& entry) { return entry.second.expired(); });
  const std::tuple key{card.name, card.address, number};
  for (auto [next, end] = registry->endpoints.equal_range(key); next != end; ++next) {
    std::shared_ptr<SharedEndpoint> endpoint = next->second.lock();
    if (endpoint && !endpoint->is_retired_) return endpoint;
  }
  std::shared_ptr<SharedEndpoint> endpoint(new SharedEndpoint(card), [](SharedEndpoint* made) {
    if (!made->is_inherited()) delete made;
  });
  endpoint->registry_ = registry;
  registry->endpoints.emplace(key, endpoint);
  return endpoint;
}

// libfabric closes its providers after the exit handlers, and no thread may be in them by then.
void SharedEndpoint::stop_all_threads() noexcept try {
  const auto registry = per_process<EndpointRegistry>();
  const std::lock_guard lock(registry->mutex);
  for (const auto& [key, known] : registry->endpoints) {
    if (const std::shared_ptr<SharedEndpoint> endpoint = known.lock()) endpoint->stop_thread();
  }
} catch (const std::exception&) {
  return;
}

void SharedEndpoint::stop_thread() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
    notifier_.notify();
    for (const auto& [key, stream] : streams_) stream->notify();
  }
  if (thread_.joinable()) thread_.join();
}

SharedEndpoint::SharedEndpoint(Card card)
    : card_(std::move(card)),
      sockets_(Descriptor::uninherited([] { return ::epoll_create1(EPOLL_CLOEXEC); })) {
  if (!sockets_) throw_system_error("cannot watch the sockets of an endpoint");
  thread_ = start_thread("gloo_rocm rdma", [this] { run(); });
}

SharedEndpoint::~SharedEndpoint() {
  stop_thread();
  if (transfers_ && !transfers_->prepare_to_close()) keep_for_good(std::move(transfers_));
}

bool SharedEndpoint::is_open() const {
  if (failure_) std::rethrow_exception(failure_);
  return transfers_ != nullptr;
}

// Only the peer learns the key, so nobody else can send on the link.
FabricStream& SharedEndpoint::add_stream(int peer) {
  std::uint64_t key = 0;
  while (key == 0 || streams_.contains(key)) key = random_number();
  return *streams_.emplace(key, std::make_unique<FabricStream>(*transfers_, peer, key))
              .first->second;
}

void SharedEndpoint::watch_socket(FabricStream& stream, Descriptor socket) {
  epoll_event event{EPOLLIN | EPOLLONESHOT, {.u64 = stream.key()}};
  if (::epoll_ctl(sockets_.get(), EPOLL_CTL_ADD, socket.get(), &event) != 0)
    throw_system_error("cannot watch the socket of a link");
  stream.keep_socket(std::move(socket));
}

// The stream's destructor may have the others notified, so it runs outside the table.
void SharedEndpoint::remove_stream(FabricStream& stream) noexcept {
  const auto removed = streams_.extract(stream.key());
}

FabricStream* SharedEndpoint::find(std::uint64_t key) {
  const auto found = streams_.find(key);
  return found == streams_.end() ? nullptr : found->second.get();
}

Fragment* SharedEndpoint::on_message(const FabricHeader& header,
                                     std::span<const std::byte> payload) {
  FabricStream* stream = find(header.key);
  if (stream == nullptr) return nullptr;
  Fragment* fragment = stream->on_message(header, payload);
  has_draining_ |= stream->is_draining();
  return fragment;
}

void SharedEndpoint::on_end(std::uint64_t key, FabricTransfer::Role role, std::size_t received,
                            int error) {
  FabricStream* stream = find(key);
  if (stream == nullptr) return;
  stream->on_end(role, received, error);
  has_draining_ |= stream->is_draining();
}

void SharedEndpoint::on_free_buffer() {
  for (const auto& [key, stream] : streams_) stream->notify();
}

bool SharedEndpoint::make_progress() noexcept try {
  return !failure_ && transfers_->poll();
} catch (const std::exception& error) {
  fail_all(error);
  return false;
}

void SharedEndpoint::fail_all(const std::exception& error) noexcept {
  retire();
  failure_ = std::current_exception();
  for (const auto& [key, stream] : streams_) stream->fail(error.what());
  has_draining_ = true;
}

void SharedEndpoint::poll() noexcept {
  make_progress();
  if (transfers_->endpoint().descriptor() < 0) last_activity_ = Clock::now();
  if (!has_thread()) {
    read_sockets();
    end_drained_streams();
  }
  if (++polls_ == kPollsBeforeStandby && !is_standing_by_) notifier_.notify();
}

void SharedEndpoint::begin_sleep() {
  ++sleepers_;
  polls_ = 0;
  last_activity_ = Clock::now();
  if (is_standing_by_ || !has_timer_) notifier_.notify();
}

bool SharedEndpoint::needs_timer() const {
  if (has_draining_) return true;
  if (!transfers_ || failure_) return false;
  return transfers_->has_backlog() ||
         (transfers_->endpoint().descriptor() < 0 &&
          (sleepers_ > 0 || Clock::now() - last_activity_ < kPollingAfterUse));
}

// Opening can take seconds. Threads that the provider starts inherit this thread's blocked signals.
void SharedEndpoint::run() noexcept {
  std::unique_lock lock(mutex_, std::defer_lock);
  try {
    auto transfers = std::make_unique<FabricTransfers>(card_, static_cast<Observer&>(*this));
    lock.lock();
    transfers_ = std::move(transfers);
  } catch (const std::exception& error) {
    lock.lock();
    fail_all(error);
  }
  while (!is_stopping_) {
    try {
      serve_and_sleep(lock);
    } catch (const std::exception& error) {
      if (!lock) lock.lock();
      fail_all(error);
    }
  }
}

void SharedEndpoint::serve_and_sleep(std::unique_lock<std::mutex>& lock) {
  const Deadline due = serve();
  has_timer_ = due.remaining() <= kStandby;
  std::vector<pollfd> events{{sockets_.get(), POLLIN, 0}};
  if (!is_standing_by_ && !failure_)
    events.push_back({transfers_->endpoint().descriptor(), POLLIN, 0});
  notifier_.watch(events);
  lock.unlock();
  if (due == Deadline::passed()) ::sched_yield();
  wait_for(events, due);
  lock.lock();
  notifier_.unwatch(events);
  if (events.front().revents != 0) read_sockets();
}

// Returns when to call it again. The longer nothing has happened, the later that is.
Deadline SharedEndpoint::serve() {
  is_standing_by_ = polls_ >= kPollsBeforeStandby && !has_draining_;
  if (is_standing_by_) {
    polls_ = 0;
    return Deadline::never().at_most(sleepers_ > 0 ? kStandbyBesideSleepers : kStandby);
  }
  if (make_progress()) {
    last_activity_ = Clock::now();
    return Deadline::passed();
  }
  const Deadline due = end_drained_streams();
  if (failure_) return due;
  if (!transfers_->endpoint().prepare_to_sleep()) return Deadline::passed();

  const Clock::duration quiet = Clock::now() - last_activity_;
  const bool has_descriptor = transfers_->endpoint().descriptor() >= 0;
  if (needs_timer()) {
    const Clock::duration longest = has_descriptor || sleepers_ == 0 ? kStandby : 1ms;
    return due.at_most(std::min(50us + quiet / 16, longest));
  }
  // In case a provider's descriptor misses some of its work.
  return sleepers_ > 0 ? due.at_most(kStandby + quiet) : due;
}

Deadline SharedEndpoint::end_drained_streams() {
  Deadline due = Deadline::never();
  if (!has_draining_) return due;
  for (const auto& [key, stream] : streams_) due = std::min(due, stream->end_if_due());
  has_draining_ = due != Deadline::never();
  return due;
}

void SharedEndpoint::read_sockets() {
  std::array<epoll_event, 64> events{};
  const int count = ::epoll_wait(sockets_.get(), events.data(), events.size(), 0);
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    FabricStream* stream = find(event.data.u64);
    if (stream == nullptr) continue;
    if (!stream->on_socket_event()) retire();
    has_draining_ = true;
  }
}

}  // namespace gloo_rocm
