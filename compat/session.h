// The connected part of a context: its group, and the two things that use that.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "compat/exchange.h"
#include "compat/sequencer.h"
#include "compat/start.h"

namespace gloo::compat {

class Session final : public transport::Context, public std::enable_shared_from_this<Session> {
 public:
  /// Unless it `is_deferred`, it throws if the group does not form.
  Session(const gloo_rocm::Options& options, std::shared_ptr<transport::Device> device,
          Meeting meeting, bool is_deferred);
  ~Session() override { close(); }

  std::unique_ptr<transport::Pair>& getPair(int peer) override;
  std::unique_ptr<transport::UnboundBuffer> createUnboundBuffer(void* ptr,
                                                                std::size_t bytes) override;
  void setTimeout(std::chrono::milliseconds timeout) override { timeout_ = timeout; }
  std::chrono::milliseconds getTimeout() const override { return timeout_; }
  void run(const Request& collective) override;
  void close() override;

  /// Waits for the group, which posting needs.
  Exchange& connected_exchange();
  Exchange& exchange() { return *exchange_; }

  /// How long to let a transfer go on when its buffer or context is destroyed.
  std::chrono::milliseconds patience() const;

 private:
  void await_group();

  std::shared_ptr<transport::Device> device_;
  std::atomic<std::chrono::milliseconds> timeout_{};
  std::vector<std::unique_ptr<transport::Pair>> pairs_;

  std::mutex start_mutex_;
  std::optional<Start> start_;
  std::exception_ptr why_no_group_;
  std::unique_ptr<Group> group_;
  std::atomic<bool> has_started_ = false;

  Sequencer sequencer_;
  std::shared_ptr<Exchange> exchange_ = std::make_shared<Exchange>();
};

}  // namespace gloo::compat
