// The way of every collective from its arguments to the driver.
#pragma once

#include <type_traits>
#include <utility>

#include "gloo_rocm/arguments.h"
#include "rendezvous/failure.h"

namespace gloo_rocm {

/// `Result` is void to wait for the end, or Work. `describe` gives a CallBuilder the arguments.
template <class Result, class Describe>
Result submit(detail::Rank& rank, Collective collective, Form form, const CallOptions& options,
              Describe describe) {
  CollectiveCall call;
  call.refused_before = rank.take_refusals();
  try {
    CallBuilder builder(rank, call, collective, form);
    describe(builder);
    builder.finish(options);
    if constexpr (!std::is_void_v<Result>) return Work(rank.driver().start(std::move(call)));
  } catch (const std::exception&) {
    rank.count_refusals(call.refused_before + 1);  // NOLINT(bugprone-use-after-move): a number.
    rethrow_as_error();
  }
  if constexpr (std::is_void_v<Result>) rank.driver().run(call);
}

}  // namespace gloo_rocm
