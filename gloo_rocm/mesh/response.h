// The service thread's reply to one query.
#pragma once

#include <string>

#include "gloo_rocm/mesh/service_thread.h"
#include "gloo_rocm/mesh/survey.h"

namespace gloo_rocm {

/// Welcomes the visitor, and replies once that has confirmed the route.
class Response final : public Errand {
 public:
  Response(ServiceThread& thread, Visitor visitor, const WireWriter& reply)
      : Errand(thread),
        socket_(std::move(visitor.socket)),
        reply_(seal_reply(visitor.greeting, reply.bytes())) {
    send_message(socket_.get(), "", Deadline::passed());
  }

  bool is_over() const { return !socket_; }

  void advance() noexcept override {
    try {
      if (socket_ && confirmation_.collect(socket_.get())) {
        send_message(socket_.get(), reply_, deadline_.at_most(Survey::kPatience / 4));
      } else if (!deadline_.has_passed()) {
        return;
      }
    } catch (const std::exception&) {
      // It has gone, or has taken another route.
    }
    socket_ = {};
  }

  Deadline watch(std::vector<pollfd>& events) const override {
    if (is_over()) return Deadline::never();
    events.push_back({socket_.get(), POLLIN, 0});
    return deadline_;
  }

 private:
  Descriptor socket_;
  std::string reply_;
  MessageCollector confirmation_{0};
  Deadline deadline_ = Deadline::after(2 * Survey::kPatience);
};

}  // namespace gloo_rocm
