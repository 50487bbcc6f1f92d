#include "gloo_rocm/split.h"

#include <algorithm>
#include <utility>

#include "support/remote_error.h"
#include "support/text.h"

namespace gloo_rocm::detail {

Split::Split(CommunicatorImpl& parent, int color, int key)
    : parent_(parent), own_{color, key}, all_(parent.group().size) {
  if (color < 0)
    throw InvalidArgument(concat("split: the color is ", color, ", but must not be negative"));
}

void Split::set_buffers(CallBuilder& call) {
  const Buffer all(std::as_writable_bytes(std::span(all_)));
  call.gathering(std::as_bytes(std::span(&own_, 1)), &all);
}

std::vector<int> Split::members() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(all_); ++rank) {
    if (all_[rank].color == own_.color) ranks.push_back(rank);
  }
  std::ranges::sort(ranks, {}, [this](int rank) { return std::pair(all_[rank].key, rank); });
  return ranks;
}

// After the allgather, each rank makes its part, and an allreduce finds any rank that failed to.
// The allreduce is also a barrier: a peer that has not yet made its part would reject a link.
const Task* Split::next() {
  if (std::exchange(is_checking_, true)) return nullptr;
  const std::uint64_t number = parent_.count_split();
  try {
    part_ = Communicator(parent_.make_part(concat(number, ":", own_.color), members()).release());
  } catch (const std::exception&) {
    error_ = std::current_exception();
    failed_rank_ = parent_.group().rank;
  }
  const Extent result{reinterpret_cast<std::byte*>(&failed_rank_), sizeof failed_rank_};
  check_ = {{.traits = {.bytes = result.bytes}},
            {.type = DataType::int32, .op = ReduceOp::max},
            {{result}, {result}}};
  return &check_;
}

std::exception_ptr Split::conclude() {
  if (failed_rank_ < 0) return nullptr;
  abandon();
  const std::string context = concat("split failed on rank ", parent_.group().rank);
  if (error_) return as_public(error_, context);
  return std::make_exception_ptr(
      PeerError(failed_rank_, concat(context, ": ", parent_.connections().name(failed_rank_),
                                     " could not make its communicator; its own error says why")));
}

Communicator Split::take() {
  const std::lock_guard lock(taking_mutex_);
  if (part_.impl_ == nullptr)
    throw InvalidArgument("take_part: the communicator of this split has been taken already");
  return std::move(part_);
}

}  // namespace gloo_rocm::detail
