#include "python/backend/group.h"

#include <utility>

#include "python/backend/errors.h"

namespace gloo_rocm::pytorch {
namespace {

std::atomic<std::uint64_t> last_group_id = 0;

}  // namespace

Group::Group(Communicator joined, std::shared_ptr<const GroupName> name, bool as_gloo)
    : communicator(std::move(joined)),
      id(++last_group_id),
      is_gloo(as_gloo),
      name_(std::move(name)),
      recorded_(FlightRecorder::add_group(id, communicator.size(), name_)) {}

std::exception_ptr Group::explain(const std::exception_ptr& error) const {
  return as_torch_error(error, name_->location());
}

std::exception_ptr Group::failure() try {
  communicator.check();
  return nullptr;
} catch (const Error& error) {
  using enum c10d::ErrorType;
  state_ = dynamic_cast<const TimeoutError*>(&error) != nullptr ? TIMEOUT
           : dynamic_cast<const PeerError*>(&error) != nullptr  ? REMOTE_ERROR
                                                                : COMM_ERROR;
  return explain(std::current_exception());
}

void Group::abort_for_message(const std::exception& error) {
  if (!failure()) abort(error.what());
}

std::exception_ptr Group::report_failure() {
  std::exception_ptr error = failure();
  if (error) is_failure_known_ = true;
  return error;
}

void Group::abort(std::string_view reason) {
  is_failure_known_ = true;
  communicator.abort(reason);
}

Communicator Group::shrink_to(std::vector<int> members, std::chrono::milliseconds timeout) {
  is_failure_known_ = true;
  return communicator.shrink_to(std::move(members), {.timeout = timeout});
}

void require_same_process(unsigned generation) {
  if (generation != ForkLock::generation())
    refuse_call("a forked child cannot use its parent's process group");
}

}  // namespace gloo_rocm::pytorch
