// A link that the peer has refused. It reports that when it is used, so that only the calls which
// need the link fail.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "transport/provider.h"

namespace gloo_rocm {

class RefusedLink final : public PendingLink {
 public:
  /// `cause` is the message of a LinkError.
  RefusedLink(int peer, const std::string& cause) : error_(peer, cause) {
    error_.is_refused = true;
  }

  Links& attach(LinkList& list) override {
    return *list.emplace_back(std::make_unique<Broken>(error_));
  }

  std::string_view describe() const override { return "that is closed"; }

 private:
  class Broken final : public Links {
   public:
    explicit Broken(LinkError error) : error_(std::move(error)) {}

    Progress send(std::span<const int> /*peers*/, const Label& /*label*/,
                  Outgoing& /*message*/) override {
      throw LinkError(error_);
    }
    Progress receive(int /*peer*/, const Label& /*label*/, Incoming& /*message*/) override {
      throw LinkError(error_);
    }
    std::optional<Envelope> peek(int /*peer*/) override { throw LinkError(error_); }
    void watch_send(std::span<const int> /*peers*/, std::vector<pollfd>& /*events*/) override {}
    void watch_receive(int /*peer*/, std::vector<pollfd>& /*events*/) override {}

   private:
    LinkError error_;
  };

  LinkError error_;
};

}  // namespace gloo_rocm
