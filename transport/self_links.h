// A rank's link to itself.
#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include "transport/links.h"

namespace gloo_rocm {

/// Only this rank's own send() and receive() make progress, so there is no event to watch.
class SelfLinks final : public Links {
 public:
  Progress send(std::span<const int> /*peers*/, const Label& label, Outgoing& message) override {
    if (frames_.size() == kMostFrames) return Progress::none;
    frames_.push_back({label, {message.data, message.data + message.size}});
    return Progress::done;
  }

  std::optional<Envelope> peek(int /*peer*/) override {
    if (frames_.empty()) return std::nullopt;
    return Envelope{frames_.front().label, frames_.front().payload.size()};
  }

  bool can_take_back(const Outgoing& /*message*/) const override { return true; }

  /// Only for a message that peek() has returned.
  Progress receive(int /*peer*/, const Label& /*label*/, Incoming& message) override {
    std::ranges::copy(frames_.front().payload, message.data);
    frames_.pop_front();
    return Progress::done;
  }

  void watch_send(std::span<const int> /*peers*/, std::vector<pollfd>& /*events*/) override {}
  void watch_receive(int /*peer*/, std::vector<pollfd>& /*events*/) override {}

 private:
  static constexpr std::size_t kMostFrames = 2;

  struct Frame {
    Label label;
    std::vector<std::byte> payload;
  };

  std::deque<Frame> frames_;
};

}  // namespace gloo_rocm
