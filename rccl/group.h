// ncclGroupStart and ncclGroupEnd: what a thread submits in between starts at the outermost end.
// Outside a group it starts at once.
#pragma once

#include <exception>

#include "rccl/call.h"
#include "rccl/errors.h"
#include "rccl/job.h"

namespace gloo_rocm::rccl {

void submit(Call call);
ncclResult_t submit(Job job);

/// In a group: makes its end fail with this error, and start nothing.
void spoil_group(const std::exception_ptr& error) noexcept;

void start_group();
ncclResult_t end_group();

/// guard() for a function that submits something.
template <class Body>
ncclResult_t guard_submission(const char* function, Body body) noexcept {
  return guard(function, [&] {
    try {
      return body();
    } catch (const std::exception&) {
      spoil_group(std::current_exception());
      throw;
    }
  });
}

}  // namespace gloo_rocm::rccl
