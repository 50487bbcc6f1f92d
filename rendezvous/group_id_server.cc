#include "rendezvous/group_id_server.h"

#include <algorithm>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

#include "control/listener.h"
#include "control/shared_port.h"
#include "support/thread.h"

namespace gloo_rocm {
namespace {

// Everything here needs the event loop's lock.
class GroupIdServer final : public Listener::Service {
 public:
  GroupIdServer(std::shared_ptr<Port> port, const GroupAddress& address)
      : key(address.key), listener_(std::move(port)) {
    listener_.serve(*this, {.token = address.token()});
  }

  Listener::Admission screen(const Hello& hello, const std::exception_ptr& /*shortage*/) override {
    return hello.purpose == Purpose::query ? Listener::Admission::accept
                                           : Listener::Admission::reject;
  }

  // A client of another release is told so.
  bool on_rejected(const Hello& hello) override { return hello.version != kProtocolVersion; }

  bool has_room(std::size_t pending) const override { return pending < kMostClientsAtOnce; }

  std::string on_query(const Hello& /*hello*/, WireReader request) override {
    const auto verb = request.get<GroupIdRequest>();
    if (unique_id_.empty()) unique_id_ = request.get_string();
    const bool was_closed = std::exchange(is_closed, is_closed || verb == GroupIdRequest::close);
    return WireWriter().put(was_closed).put(unique_id_).bytes();
  }

  const std::string key;
  bool is_closed = false;

 private:
  static constexpr std::size_t kMostClientsAtOnce = 6;

  std::string unique_id_;
  Listener listener_;
};

// Nobody holds an ID's server, so this object keeps itself and the event loop while it has any.
class GroupIdServers : public std::enable_shared_from_this<GroupIdServers> {
 public:
  GroupAddress add(const ListenConfig& config) {
    const std::lock_guard guard(mutex_);
    const std::shared_ptr<EventLoop> loop = per_process<EventLoop>();
    const EventLoop::Lock lock = loop->lock();
    const std::shared_ptr<SharedPort> port = SharedPort::acquire(*loop, config, /*rank=*/0);
    PeerInfo self;
    port->set_addresses(self, config);
    self.advertised.insert(self.advertised.end(), self.endpoints.begin(), self.endpoints.end());
    GroupAddress address = GroupAddress::at(std::move(self.advertised));
    servers_.emplace_back(SharedPort::port_of(port), address);
    loop_ = loop;
    self_ = shared_from_this();
    return address;
  }

  // Removes the closed servers, and the server with this key.
  void remove(const std::string& key = {}) {
    const std::lock_guard guard(mutex_);
    if (!loop_) return;
    EventLoop::Lock lock = loop_->lock();
    servers_.remove_if(
        [&](const GroupIdServer& each) { return each.is_closed || each.key == key; });
    lock.unlock();
    if (!servers_.empty()) return;
    loop_.reset();
    self_.reset();
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<GroupIdServers> self_;
  std::shared_ptr<EventLoop> loop_;
  std::list<GroupIdServer> servers_;
};

}  // namespace

GroupAddress serve_group_id(const ListenConfig& config) {
  forget_closed_group_ids();
  return per_process<GroupIdServers>()->add(config);
}

void stop_serving_group_id(const GroupAddress& address) {
  per_process<GroupIdServers>()->remove(address.key);
}

void forget_closed_group_ids() {
  per_process<GroupIdServers>()->remove();
}

}  // namespace gloo_rocm
