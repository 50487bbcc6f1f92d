// Links over the streams of one endpoint. The card never touches a caller's memory. A payload goes
// from one StagingRing to another, or else is copied through the endpoint's buffers, in which a
// reduction reads it.
#pragma once

#include <memory>
#include <vector>

#include "transport/fabric/shared_endpoint.h"

namespace gloo_rocm {

/// Owns a stream.
class FabricLink {
 public:
  /// The endpoint must be open.
  FabricLink(std::shared_ptr<SharedEndpoint> shared, int peer_rank);
  FabricLink(const FabricLink&) = delete;
  FabricLink& operator=(const FabricLink&) = delete;
  ~FabricLink();

  const std::shared_ptr<SharedEndpoint> endpoint;
  const int peer;
  FabricStream& stream;
  FabricStream::Fragments::node_type loan;
};

class FabricLinks final : public Links {
 public:
  /// A smaller message in a StagingRing is copied, which is quicker than the offer and its answer.
  static constexpr std::size_t kLeastSentInPlace = 64 << 10;

  FabricLinks(std::shared_ptr<SharedEndpoint> endpoint, int group_size);

  SharedEndpoint& endpoint() const { return *endpoint_; }
  void add(std::unique_ptr<FabricLink> link);

  Progress send(std::span<const int> peers, const Label& label, Outgoing& message) override;
  bool flush() override;
  std::span<const int> unflushed_peers() const override { return unflushed_; }
  Progress receive(int peer, const Label& label, Incoming& message) override;
  std::optional<Envelope> peek(int peer) override;
  bool can_take_back(const Outgoing& message) const override { return message.position == 0; }
  bool limits_own_loans() const override { return true; }
  void end_loan(int peer) override;
  void abandon() noexcept override;
  void watch_send(std::span<const int> peers, std::vector<pollfd>& events) override;
  void watch_receive(int peer, std::vector<pollfd>& events) override;
  void unwatch(std::span<const pollfd> events) override;

 private:
  // Between watch() and unwatch(), the endpoint's thread does the polling.
  bool must_poll() const { return !is_watched_ || !endpoint_->has_thread(); }

  template <class Try>
  auto try_or_poll(Try attempt);

  Progress send_fragments(SharedEndpoint::Lock& lock, FabricStream& stream, const Label& label,
                          Outgoing& message);
  void watch(std::vector<pollfd>& events);

  const std::shared_ptr<SharedEndpoint> endpoint_;
  Notifier notifier_;
  bool is_watched_ = false;
  std::vector<std::unique_ptr<FabricLink>> links_;  // By rank; null for a rank without a link here.
  std::vector<int> unflushed_;
};

}  // namespace gloo_rocm
