#include "gloo_rocm/communicator.h"

#include <utility>

#include "gloo_rocm/communicator_impl.h"
#include "gloo_rocm/sized_options.h"
#include "support/text.h"

namespace gloo_rocm {

Communicator Communicator::from_environment() {
  return Communicator(Options{});
}

Communicator::Communicator(const Options& options)
    : Calls(detail::CommunicatorImpl::join(load_options(options), {}).release()) {}

Communicator::Communicator(Store& store, const Options& options)
    : Calls(detail::CommunicatorImpl::join(load_options(options), &store).release()) {}

Communicator::Communicator(UniqueIdBroadcast& broadcast, const Options& options)
    : Calls(detail::CommunicatorImpl::join(load_options(options), &broadcast).release()) {}

Communicator::Communicator(Communicator&& other) noexcept
    : Calls(std::exchange(other.impl_, nullptr)) {}

Communicator& Communicator::operator=(Communicator&& other) noexcept {
  const Communicator previous(std::exchange(impl_, std::exchange(other.impl_, nullptr)));
  return *this;
}

Communicator::~Communicator() {
  if (impl_ != nullptr && !impl_->is_inherited()) delete impl_;
}

int Communicator::rank() const {
  return self().group().rank;
}

int Communicator::size() const {
  return self().group().size;
}

void Communicator::skip_collective(std::uint64_t tag) {
  self().require_own();
  self().count_refusals(tag, 1);
}

void Communicator::abort(std::string_view reason) {
  self().require_own();
  self().connections().abort(
      concat("the communicator was aborted", reason.empty() ? "" : ": ", reason));
}

Communicator Communicator::shrink(const ShrinkOptions& options) {
  return Communicator(self().shrink(load_options(options, "ShrinkOptions")).release());
}

Communicator Communicator::shrink_to(std::vector<int> members, const ShrinkOptions& options) {
  return Communicator(
      self().shrink_to(std::move(members), load_options(options, "ShrinkOptions")).release());
}

const std::vector<int>& Communicator::parent_ranks() const {
  return self().parent_ranks();
}

Algorithm Communicator::last_algorithm() const {
  return self().engine().last_algorithm();
}

}  // namespace gloo_rocm
