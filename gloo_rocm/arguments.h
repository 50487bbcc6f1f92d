// Checking a call's arguments before anything is sent, and turning them into an operation.
#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "gloo_rocm/communicator_impl.h"
#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/shares.h"

namespace gloo_rocm {

/// Fills in a CollectiveCall. Every step throws InvalidArgument for what it cannot accept.
class CallBuilder {
 public:
  CallBuilder(detail::CommunicatorImpl& impl, CollectiveCall& call, Collective collective,
              Form form);

  /// Returns whether this rank is the root.
  bool root(int root);

  // The buffers, for which each call has one of these. What a rank does not need is null.

  /// An input and an output of the same size.
  void whole(const ConstBuffer* input, const Buffer* output);

  /// The rank's own share and all ranks', one of which is the input.
  void gathering(const ConstBuffer& own, const Buffer* all);
  void gathering(const ConstBuffer& own, const Shares* all);
  void scattering(const ConstBuffer* all, const Buffer& own);
  void scattering(const ConstShares* all, const Buffer& own);

  void exchange(const ConstBuffer& input, const Buffer& output);
  void exchange(const ConstShares& input, const Shares& output);
  void fused(std::span<const Buffer> tensors);
  void replicas(std::span<const Buffer> replicas);

  /// Comes after the buffers.
  void reduction(const Reduction& reduction);

  void sequel(std::shared_ptr<Sequel> sequel) { call_.sequel = std::move(sequel); }

  /// Comes last. It also throws DeviceError.
  void finish(const CallOptions& options);

 private:
  template <class Void>
  void alone(const BasicBuffer<Void>& data);
  Extent take(const ConstBuffer& buffer, const char* role);
  Side take_equal_shares(const ConstBuffer& all, const char* role);
  template <class Void>
  Side take_shares(const BasicShares<Void>& shares, const char* role);
  void pair_shares(const Side& own, const Side* all);
  void take_tensors(std::span<const Buffer> tensors, const char* role);
  void require_apart(std::vector<Extent> outputs, std::span<const Extent> inputs) const;
  void check_algorithm(Algorithm algorithm) const;
  void digest(std::uint64_t value);

  template <class... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... parts) const;

  detail::CommunicatorImpl& impl_;
  const Group group_;
  CollectiveCall& call_;
  Signature& signature_;
  Layout& layout_;

  // The buffer that the others must be like.
  ConstBuffer model_;
  const char* model_role_ = nullptr;

  std::vector<std::pair<ConstBuffer, const char*>> on_device_;
};

/// Fills in the rest of a Message that has its `is_send`. Throws InvalidArgument or DeviceError.
void check_message(detail::CommunicatorImpl& impl, Message& message, const ConstBuffer& data,
                   int peer, std::uint64_t tag, const CallOptions& options);

}  // namespace gloo_rocm
