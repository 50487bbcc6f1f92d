// What the root and the other ranks have in common during the bootstrap: each is a node of the
// tree, which holds the connections of its children, hears their reports and passes the answer
// down.
#pragma once

#include <exception>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "rendezvous/bootstrap.h"

namespace gloo_rocm {

class BootstrapNode : public Handler, private Listener::Service {
 public:
  ~BootstrapNode() override { listener_.stop_serving(); }

 protected:
  struct Child {
    int rank;
    Connection connection;  ///< Closing it removes the child.

    /// It is on its way to another parent, and keeps this connection until it has arrived.
    bool is_redirected = false;
  };

  BootstrapNode(Listener& listener, const Participant& self)
      : Handler(listener.loop()), listener_(listener), self_(self) {}

  void accept_children(const Token& token) { listener_.serve(*this, {token, self_.rank}); }

  /// Sends the final answer to all children, and to any that join later.
  void answer(std::string message);

  /// Ends the bootstrap with the first error that this is called for.
  void fail(const std::exception_ptr& error) noexcept;

  /// Waits until the answer has been sent, also to ranks that are in the middle of the handshake.
  void flush_answer(EventLoop::Lock& lock, Deadline deadline);

  /// The ranks that have been accepted, and have yet to confirm.
  std::vector<Hello> unconfirmed() const;

  /// Whether so many ranks are halfway in that further ranks must wait in the kernel's queue.
  bool is_full() const { return !has_room(unconfirmed().size()); }

  Deadline watch(std::vector<pollfd>& events) const override;

  Listener& listener_;
  const Participant& self_;
  std::list<Child> children_;
  int joins_ = 0;  ///< How many ranks have been children.
  std::optional<std::string> answer_;
  std::exception_ptr error_;

 private:
  // None of these three is called once there is an answer. Each may throw to fail the bootstrap.
  virtual void on_join(const Hello& /*hello*/, Child& /*child*/) {}
  virtual void on_report(Child& child, const Report& report) = 0;
  virtual void step() {}

  /// For an error that is no RemoteError, before the children are told.
  virtual void on_own_error(const Report& /*report*/) {}

  void advance() noexcept override;
  void read_reports(Child& child);
  Listener::Admission screen(const Hello& hello, const std::exception_ptr& shortage) override;
  bool on_rejected(const Hello& /*hello*/) override { return true; }
  bool has_room(std::size_t pending) const override;
  void on_connection(const Hello& hello, Connection& connection) override;
};

}  // namespace gloo_rocm
