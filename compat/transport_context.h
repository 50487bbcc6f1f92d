// The connected part of a context: its communicators, its pairs, and its collectives' errors.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "compat/bootstrap.h"
#include "compat/communicators.h"
#include "gloo/compat/request.h"

namespace gloo::compat {

class TransportContext final : public transport::Context,
                               public std::enable_shared_from_this<TransportContext> {
 public:
  /// Unless it `is_deferred`, it throws if the group does not form.
  TransportContext(const gloo_rocm::Options& options, std::shared_ptr<transport::Device> device,
                   BootstrapCallbacks callbacks, bool is_deferred);
  ~TransportContext() override { close(); }

  std::unique_ptr<transport::Pair>& getPair(int peer) override;
  std::unique_ptr<transport::UnboundBuffer> createUnboundBuffer(void* ptr,
                                                                std::size_t bytes) override;
  void setTimeout(std::chrono::milliseconds timeout) override { timeout_ = timeout; }
  std::chrono::milliseconds getTimeout() const override { return timeout_; }
  void run(const Request& collective) override;
  void close() override;

  /// Waits until the group has formed. Call it before any use of the communicators.
  void await_communicators();
  const std::shared_ptr<SharedCommunicators>& communicators() const { return communicators_; }

  /// How long to let a transfer go on when its buffer is destroyed.
  std::chrono::milliseconds drain_timeout() const;

 private:
  void count_refusal(const Request& collective) noexcept;

  const std::shared_ptr<SharedCommunicators> communicators_ =
      std::make_shared<SharedCommunicators>();
  std::shared_ptr<transport::Device> device_;
  std::atomic<std::chrono::milliseconds> timeout_{};
  std::vector<std::unique_ptr<transport::Pair>> pairs_;

  std::mutex bootstrap_mutex_;
  std::optional<Bootstrap> bootstrap_;
  std::exception_ptr bootstrap_error_;
  std::atomic<bool> has_started_ = false;
};

// buffers.cc defines the next two.

std::unique_ptr<transport::UnboundBuffer> make_unbound_buffer(
    std::shared_ptr<TransportContext> context, void* data, std::size_t bytes);

/// The context must own the result.
std::unique_ptr<transport::Pair> make_pair_with(TransportContext& context, int peer);

}  // namespace gloo::compat
