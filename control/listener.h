// One party's share of a port: a rank of a job, or the built-in store. It gets the clients whose
// Hello has its token and its rank.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "control/port.h"

namespace gloo_rocm {

/// Everything here needs the event loop's lock.
class Listener {
 public:
  using Admission = Port::Admission;
  using Service = Port::Service;
  using Config = Port::Config;

  explicit Listener(std::shared_ptr<Port> port) : port_(std::move(port)) {}

  /// Listens on sockets that nobody else uses.
  Listener(EventLoop& loop, std::vector<Descriptor> sockets)
      : Listener(std::make_shared<Port>(loop, std::move(sockets))) {}

  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() { port_->unbind(binding_); }

  EventLoop& loop() const { return port_->loop(); }

  /// From now on, clients with this token and rank wait for a service instead of being turned away.
  void expect(const Token& token, int rank) { port_->bind(binding_, nullptr, {token, rank}); }

  void serve(Service& service, Config config) {
    port_->bind(binding_, &service, std::move(config));
  }

  /// Clients wait for the next service.
  void stop_serving() {
    binding_.service = nullptr;
    wake();
  }

  /// Has deferred clients screened again, and the service asked whether it has room.
  void wake() { port_->wake(); }

  /// As Handler::wait(). The condition is checked whenever a client has taken a step.
  bool wait(EventLoop::Lock& lock, Deadline deadline, const std::function<bool()>& is_done) {
    return port_->wait(lock, deadline, is_done);
  }

  /// Visits the clients with this purpose that have been accepted, and have yet to confirm.
  void for_each_unconfirmed(Purpose purpose,
                            const std::function<void(const Hello&, Connection&)>& visit) {
    port_->for_each_unconfirmed(binding_, purpose, visit);
  }

  /// See Port.
  std::shared_ptr<void> lend_spares() { return port_->lend_spares(); }

 private:
  const std::shared_ptr<Port> port_;
  Port::Binding binding_;
};

}  // namespace gloo_rocm
