// The path of every call from the API to the engine: its arguments are checked before anything is
// sent, and become an operation, which is then run or queued.
#pragma once

#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "gloo_rocm/calls.h"
#include "gloo_rocm/communicator_impl.h"
#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/enqueue.h"
#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/reduce/rules.h"
#include "gloo_rocm/shares.h"
#include "support/remote_error.h"

namespace gloo_rocm {

/// The loosest order in which a reduction may take its inputs, whichever algorithm is asked for.
/// A plain partial sum in the element's own type could overflow where the result does not.
constexpr Order loosest_order(DataType type, ReduceOp op) {
  if (op == ReduceOp::scaled_sum) return Order::by_level;
  if (op != ReduceOp::average) return Order::any;
  return is_narrow_float(type) ? Order::by_level : is_floating(type) ? Order::any : Order::by_rank;
}

/// The loosest order that the library chooses by itself.
/// The error of a partial sum weighs only as much as that sum, but the relative error of every
/// partial product goes into the result in full.
constexpr Order loosest_default(DataType type, ReduceOp op) {
  if (!is_narrow_float(type)) return Order::any;
  if (op == ReduceOp::sum) return Order::by_level;
  return op == ReduceOp::product ? Order::by_rank : Order::any;
}

/// Fills in a CollectiveCall. Every method throws InvalidArgument for what it cannot accept.
class CallBuilder {
 public:
  CallBuilder(detail::CommunicatorImpl& impl, CollectiveCall& call, Collective collective,
              Form form);

  /// Returns whether this rank is the root.
  bool root(int root);

  // Each call gives its buffers to one of the next methods. A buffer that a rank does not need is
  // null.

  /// An input and an output of the same size.
  void whole(const ConstBuffer* input, const Buffer* output);

  /// The rank's own share, and the shares of all ranks. The first parameter is the input.
  void gathering(const ConstBuffer& own, const Buffer* all);
  void gathering(const ConstBuffer& own, const Shares* all);
  void scattering(const ConstBuffer* all, const Buffer& own);
  void scattering(const ConstShares* all, const Buffer& own);

  void exchange(const ConstBuffer& input, const Buffer& output);
  void exchange(const ConstShares& input, const Shares& output);
  void fused(std::span<const Buffer> tensors);
  void replicas(std::span<const Buffer> replicas);

  /// Call it after the buffers have been given.
  void reduction(const Reduction& reduction);

  void continuation(std::shared_ptr<Continuation> continuation) {
    call_.continuation = std::move(continuation);
  }

  /// Call one of these last. They may also throw DeviceError. The second returns the stream.
  void finish(const CallOptions& options);
  void* finish_for_enqueue(const CallOptions& options);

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
  void take_form_of(const Reduction& reduction);
  void take_options(const CallOptions& options);
  void check_algorithm(Algorithm algorithm) const;
  void digest(std::uint64_t value);

  template <class... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... parts) const;

  detail::CommunicatorImpl& impl_;
  const Group group_;
  CollectiveCall& call_;
  Signature& signature_;
  Layout& layout_;

  // The first buffer. The others must have its element type and its kind of memory.
  ConstBuffer model_;
  const char* model_role_ = nullptr;

  std::vector<std::pair<ConstBuffer, const char*>> on_device_;
};

/// Fills in the rest of a P2pCall that has its `is_send`. Throws InvalidArgument.
void check_message(detail::CommunicatorImpl& impl, P2pCall& message, const ConstBuffer& data,
                   int peer, std::uint64_t tag, const CallOptions& options);

/// The stream for a checked message that is to be enqueued. Throws InvalidArgument or DeviceError.
void* stream_for_message(detail::CommunicatorImpl& impl, const P2pCall& message,
                         const ConstBuffer& data, const CallOptions& options);

/// load_options() for a collective, which counts as refused if its options cannot be read.
[[gnu::cold]] CallOptions load_collective_options(detail::CommunicatorImpl& impl,
                                                  const CallOptions& given);

/// Gives the operation to the engine. Returns null if the calling thread has run it to its end. If
/// this throws, the operation has not been started.
template <class Result, class Op>
std::shared_ptr<detail::Completion> hand_to(detail::CommunicatorImpl& impl, Op& operation,
                                            const CallOptions& options) {
  if ((!std::is_void_v<Result> || !impl.pending_buffers().is_empty()) && !options.may_overlap)
    operation.claim = impl.pending_buffers().claim(&impl.connections(), impl.group(), operation);
  Engine& engine = impl.engine();
  if (std::is_void_v<Result> && engine.try_to_run(operation)) return nullptr;
  return engine.start(std::move(operation), options.block_for);
}

/// Returns the Work of an asynchronous call. Waits for a blocking call, and returns its sender.
template <class Result>
auto outcome_of(const Operation& operation, std::shared_ptr<detail::Completion> completion) {
  if constexpr (std::is_void_v<Result>) {
    if (operation.error) std::rethrow_exception(operation.error);
    if (!completion) return operation.sender;
    completion->wait(Deadline::never());
    return completion->sender();
  } else {
    return Work(std::move(completion));
  }
}

/// Starts a collective. `Result` is that of its form. `describe` gives a
/// CallBuilder the arguments. Options of another release are converted, and submitted again.
template <class Result, class Describe>
Result submit(detail::CommunicatorImpl& impl, Collective collective, Form form,
              const CallOptions& options, Describe describe) {
  impl.engine().require_own();
  if (options.struct_size != StructSize{sizeof options}) [[unlikely]]
    return submit<Result>(impl, collective, form, load_collective_options(impl, options), describe);
  constexpr bool kEnqueues = std::is_same_v<Result, Enqueued>;
  CollectiveCall call;
  call.tag = kEnqueues ? 0 : options.tag;
  const std::uint32_t taken = call.refused_before = kEnqueues ? 0 : impl.take_refusals(call.tag);
  std::shared_ptr<detail::Completion> completion;
  void* stream = nullptr;
  try {
    CallBuilder builder(impl, call, collective, form);
    describe(builder);
    if constexpr (kEnqueues) {
      stream = builder.finish_for_enqueue(options);
    } else {
      builder.finish(options);
      completion = hand_to<Result>(impl, call, options);
    }
  } catch (const std::exception&) {
    impl.count_refusal(kEnqueues ? 0 : options.tag, taken);
    rethrow_as_error();
  }
  if constexpr (kEnqueues) {
    enqueue(impl, call, stream);
    return {};
  } else {
    return static_cast<Result>(outcome_of<Result>(call, std::move(completion)));
  }
}

}  // namespace gloo_rocm
