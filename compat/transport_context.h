// The connected part of a context: its communicators, the Sequencer that runs collectives on them,
// and the P2pEngine that runs messages.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "compat/bootstrap.h"
#include "compat/p2p_engine.h"
#include "compat/sequencer.h"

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

  /// First waits until the group has formed. Sends and receives must be posted through this.
  P2pEngine& connected_p2p();
  P2pEngine& p2p() { return *p2p_; }

  /// How long to let a transfer go on when its buffer or context is destroyed.
  std::chrono::milliseconds drain_timeout() const;

 private:
  void await_communicators();

  std::shared_ptr<transport::Device> device_;
  std::atomic<std::chrono::milliseconds> timeout_{};
  std::vector<std::unique_ptr<transport::Pair>> pairs_;

  std::mutex bootstrap_mutex_;
  std::optional<Bootstrap> bootstrap_;
  std::exception_ptr bootstrap_error_;
  std::unique_ptr<Communicators> communicators_;
  std::atomic<bool> has_started_ = false;

  Sequencer sequencer_;
  std::shared_ptr<P2pEngine> p2p_ = std::make_shared<P2pEngine>();
};

// buffers.cc defines the next two.

std::unique_ptr<transport::UnboundBuffer> make_unbound_buffer(
    std::shared_ptr<TransportContext> context, void* data, std::size_t bytes);

/// The context must own the result.
std::unique_ptr<transport::Pair> make_pair_with(TransportContext& context, int peer);

}  // namespace gloo::compat
