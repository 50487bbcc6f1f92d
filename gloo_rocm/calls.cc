#include "gloo_rocm/calls.h"

#include "gloo_rocm/error.h"
#include "gloo_rocm/sized_options.h"
#include "gloo_rocm/submit.h"

namespace gloo_rocm {
namespace {

// Starts a send or a receive. A blocking call returns the sender.
template <class Result>
typename Calls<Result>::Receipt submit_message(detail::CommunicatorImpl& impl, bool is_send,
                                               const ConstBuffer& data, int peer, std::uint64_t tag,
                                               const CallOptions& options) try {
  impl.engine().require_own();
  if (options.struct_size != StructSize{sizeof options}) [[unlikely]]
    return submit_message<Result>(impl, is_send, data, peer, tag,
                                  load_options(options, "CallOptions"));
  P2pCall message;
  message.is_send = is_send;
  check_message(impl, message, data, peer, tag, options);
  if constexpr (std::is_same_v<Result, Enqueued>) {
    message.is_stream_ordered = tag == 0;
    enqueue(impl, message, stream_for_message(impl, message, data, options));
    return {};
  } else {
    if (data.is_on_device() && data.count() > 0)
      impl.await_stream(message, device_backend().device_of(data), data.stream());
    return outcome_of<Result>(message, hand_to<Result>(impl, message, options));
  }
} catch (const std::bad_alloc&) {
  rethrow_as_error();
}

}  // namespace

template <class Result>
detail::CommunicatorImpl& Calls<Result>::self() const {
  if (impl_ == nullptr)
    throw InvalidArgument("this communicator has been moved from, or was split with kNoColor");
  return *impl_;
}

template <class Result>
Result Calls<Result>::allreduce(const Buffer& data, const Reduction& op,
                                const CallOptions& options) {
  return submit<Result>(self(), Collective::allreduce, Form::plain, options,
                        [&](CallBuilder& call) {
                          call.whole(nullptr, &data);
                          call.reduction(op);
                        });
}

template <class Result>
Result Calls<Result>::allreduce(const ConstBuffer& input, const Buffer& output, const Reduction& op,
                                const CallOptions& options) {
  return submit<Result>(self(), Collective::allreduce, Form::plain, options,
                        [&](CallBuilder& call) {
                          call.whole(&input, &output);
                          call.reduction(op);
                        });
}

template <class Result>
Result Calls<Result>::broadcast(const Buffer& data, int root, const CallOptions& options) {
  return submit<Result>(self(), Collective::broadcast, Form::plain, options,
                        [&](CallBuilder& call) {
                          call.root(root);
                          call.whole(nullptr, &data);
                        });
}

template <class Result>
Result Calls<Result>::broadcast(const ConstBuffer& input, const Buffer& output, int root,
                                const CallOptions& options) {
  return submit<Result>(
      self(), Collective::broadcast, Form::plain, options,
      [&](CallBuilder& call) { call.whole(call.root(root) ? &input : nullptr, &output); });
}

template <class Result>
Result Calls<Result>::reduce(const Buffer& data, int root, const Reduction& op,
                             const CallOptions& options) {
  return reduce(data, data, root, op, options);
}

template <class Result>
Result Calls<Result>::reduce(const ConstBuffer& input, const Buffer& output, int root,
                             const Reduction& op, const CallOptions& options) {
  return submit<Result>(self(), Collective::reduce, Form::plain, options, [&](CallBuilder& call) {
    call.whole(&input, call.root(root) ? &output : nullptr);
    call.reduction(op);
  });
}

template <class Result>
Result Calls<Result>::barrier(const CallOptions& options) {
  return submit<Result>(self(), Collective::barrier, Form::plain, options,
                        [&](CallBuilder& /*call*/) {});
}

template <class Result>
Result Calls<Result>::allgather(const ConstBuffer& input, const Buffer& output,
                                const CallOptions& options) {
  return submit<Result>(self(), Collective::allgather, Form::plain, options,
                        [&](CallBuilder& call) { call.gathering(input, &output); });
}

template <class Result>
Result Calls<Result>::allgatherv(const ConstBuffer& input, const Shares& output,
                                 const CallOptions& options) {
  return submit<Result>(self(), Collective::allgather, Form::uneven, options,
                        [&](CallBuilder& call) { call.gathering(input, &output); });
}

template <class Result>
Result Calls<Result>::reduce_scatter(const ConstBuffer& input, const Buffer& output,
                                     const Reduction& op, const CallOptions& options) {
  return submit<Result>(self(), Collective::reduce_scatter, Form::plain, options,
                        [&](CallBuilder& call) {
                          call.scattering(&input, output);
                          call.reduction(op);
                        });
}

template <class Result>
Result Calls<Result>::reduce_scatterv(const ConstShares& input, const Buffer& output,
                                      const Reduction& op, const CallOptions& options) {
  return submit<Result>(self(), Collective::reduce_scatter, Form::uneven, options,
                        [&](CallBuilder& call) {
                          call.scattering(&input, output);
                          call.reduction(op);
                        });
}

template <class Result>
Result Calls<Result>::all_to_all(const ConstBuffer& input, const Buffer& output,
                                 const CallOptions& options) {
  return submit<Result>(self(), Collective::all_to_all, Form::plain, options,
                        [&](CallBuilder& call) { call.exchange(input, output); });
}

template <class Result>
Result Calls<Result>::all_to_allv(const ConstShares& input, const Shares& output,
                                  const CallOptions& options) {
  return submit<Result>(self(), Collective::all_to_all, Form::uneven, options,
                        [&](CallBuilder& call) { call.exchange(input, output); });
}

template <class Result>
Result Calls<Result>::gather(const ConstBuffer& input, const Buffer& output, int root,
                             const CallOptions& options) {
  return submit<Result>(self(), Collective::gather, Form::plain, options, [&](CallBuilder& call) {
    call.gathering(input, call.root(root) ? &output : nullptr);
  });
}

template <class Result>
Result Calls<Result>::gatherv(const ConstBuffer& input, const Shares& output, int root,
                              const CallOptions& options) {
  return submit<Result>(self(), Collective::gather, Form::uneven, options, [&](CallBuilder& call) {
    call.gathering(input, call.root(root) ? &output : nullptr);
  });
}

template <class Result>
Result Calls<Result>::scatter(const ConstBuffer& input, const Buffer& output, int root,
                              const CallOptions& options) {
  return submit<Result>(self(), Collective::scatter, Form::plain, options, [&](CallBuilder& call) {
    call.scattering(call.root(root) ? &input : nullptr, output);
  });
}

template <class Result>
Result Calls<Result>::scatterv(const ConstShares& input, const Buffer& output, int root,
                               const CallOptions& options) {
  return submit<Result>(self(), Collective::scatter, Form::uneven, options, [&](CallBuilder& call) {
    call.scattering(call.root(root) ? &input : nullptr, output);
  });
}

template <class Result>
Result Calls<Result>::allreduce_fused(std::span<const Buffer> tensors, const Reduction& op,
                                      const CallOptions& options) {
  return submit<Result>(self(), Collective::allreduce, Form::fused, options,
                        [&](CallBuilder& call) {
                          call.fused(tensors);
                          call.reduction(op);
                        });
}

template <class Result>
Result Calls<Result>::broadcast_fused(std::span<const Buffer> tensors, int root,
                                      const CallOptions& options) {
  return submit<Result>(self(), Collective::broadcast, Form::fused, options,
                        [&](CallBuilder& call) {
                          call.root(root);
                          call.fused(tensors);
                        });
}

template <class Result>
Result Calls<Result>::allreduce_replicas(std::span<const Buffer> replicas, const Reduction& op,
                                         const CallOptions& options) {
  return submit<Result>(self(), Collective::allreduce, Form::replicas, options,
                        [&](CallBuilder& call) {
                          call.replicas(replicas);
                          call.reduction(op);
                        });
}

template <class Result>
Result Calls<Result>::broadcast_replicas(std::span<const Buffer> replicas, int root,
                                         const CallOptions& options) {
  return submit<Result>(self(), Collective::broadcast, Form::replicas, options,
                        [&](CallBuilder& call) {
                          call.root(root);
                          call.replicas(replicas);
                        });
}

template <class Result>
Result Calls<Result>::send(const ConstBuffer& data, int peer, std::uint64_t tag,
                           const CallOptions& options) {
  return static_cast<Result>(
      submit_message<Result>(self(), /*is_send=*/true, data, peer, tag, options));
}

template <class Result>
auto Calls<Result>::recv(const Buffer& data, int peer, std::uint64_t tag,
                         const CallOptions& options) -> Receipt {
  return submit_message<Result>(self(), /*is_send=*/false, data, peer, tag, options);
}

template class Calls<void>;
template class Calls<Work>;
template class Calls<Enqueued>;

}  // namespace gloo_rocm
