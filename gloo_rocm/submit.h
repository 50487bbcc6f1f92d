// The way of every call from its arguments to the driver.
#pragma once

#include <type_traits>
#include <utility>

#include "gloo_rocm/arguments.h"
#include "support/remote_error.h"

namespace gloo_rocm {

/// Null if the operation has been run to its end. If it throws, the operation has not been started.
template <class Result, class Op>
std::shared_ptr<detail::Completion> hand_to(detail::CommunicatorImpl& impl, Op& operation,
                                            const CallOptions& options) {
  if (!std::is_void_v<Result> || !impl.pending_buffers().is_empty())
    operation.claim = impl.pending_buffers().claim(impl.mesh(), operation);
  Driver& driver = impl.driver();
  if (std::is_void_v<Result> && driver.try_to_run(operation)) return nullptr;
  return driver.start(std::move(operation), options.block_for);
}

/// The Work; or, once the operation is done, the sender of a message.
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

/// `Result` is void to wait for the end, or Work. `describe` gives a CallBuilder the arguments.
template <class Result, class Describe>
Result submit(detail::CommunicatorImpl& impl, Collective collective, Form form,
              const CallOptions& options, Describe describe) {
  impl.require_own();
  CollectiveCall call;
  call.tag = options.tag;
  const std::uint32_t refused_before = call.refused_before = impl.take_refusals(options.tag);
  std::shared_ptr<detail::Completion> completion;
  try {
    CallBuilder builder(impl, call, collective, form);
    describe(builder);
    builder.finish(options);
    completion = hand_to<Result>(impl, call, options);
  } catch (const std::exception&) {
    impl.count_refusals(options.tag, refused_before + 1);
    rethrow_as_error();
  }
  return static_cast<Result>(outcome_of<Result>(call, std::move(completion)));
}

}  // namespace gloo_rocm
