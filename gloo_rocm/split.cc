// One rank's side of a split: it allgathers the colors and keys, makes its part (the new
// communicator), and learns by an allreduce whether all ranks have succeeded.
//
// A part that is never taken is destroyed by the thread that drives its parent. Only then does that
// thread wait for the event loop, which may first have to propagate an error of the part.

#include <algorithm>
#include <exception>
#include <mutex>
#include <utility>
#include <vector>

#include "gloo_rocm/communicator.h"
#include "gloo_rocm/submit.h"
#include "support/remote_error.h"
#include "support/text.h"

namespace gloo_rocm {

namespace detail {

class Split final : public Continuation {
 public:
  /// `parent` is used until the call ends.
  Split(CommunicatorImpl& parent, int color, int key)
      : parent_(parent), own_{color, key}, all_(parent.group().size) {
    if (color < kNoColor) {
      throw InvalidArgument(
          concat("split: the color is ", color, ", but must be kNoColor or not negative"));
    }
  }

  /// Gives the allgather its buffers.
  void set_buffers(CallBuilder& call) {
    const Buffer all(std::as_writable_bytes(std::span(all_)));
    call.gathering(std::as_bytes(std::span(&own_, 1)), &all);
  }

  // After the allgather, each rank makes its part, and an allreduce finds any rank that failed to.
  // The allreduce is also a barrier: a peer that has not yet made its part would reject a link.
  const Task* next() override {
    if (std::exchange(is_checking_, true)) return nullptr;
    const std::uint64_t number = parent_.count_split();
    try {
      if (own_.color != kNoColor) make_part(number);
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

  std::exception_ptr conclude() override {
    if (failed_rank_ < 0) return nullptr;
    abandon();
    const std::string context =
        "split failed on " + parent_.connections().ranks().short_name(parent_.group().rank);
    if (error_) return as_public(error_, context);
    return std::make_exception_ptr(PeerError(
        failed_rank_, concat(context, ": ", parent_.connections().name(failed_rank_),
                             " could not make its communicator; its own error says why")));
  }

  void abandon() noexcept override { part_ = Access::own(nullptr); }

  /// Hands over the part, on any thread, once the split has succeeded.
  Communicator take() {
    const std::lock_guard lock(taking_mutex_);
    if (std::exchange(is_taken_, true))
      throw InvalidArgument("take_part: the communicator of this split has been taken already");
    return std::move(part_);
  }

 private:
  struct ColorAndKey {
    int color;
    int key;
  };

  void make_part(std::uint64_t number) {
    const std::vector<int> ranks = members();
    RankMap part = parent_.connections().ranks().subgroup(concat(number, ":", own_.color), ranks);
    part_ = Access::own(parent_.make_part(std::move(part), ranks));
  }

  std::vector<int> members() const {
    std::vector<int> ranks;
    for (int rank = 0; rank < std::ssize(all_); ++rank) {
      if (all_[rank].color == own_.color) ranks.push_back(rank);
    }
    std::ranges::sort(ranks, {}, [this](int rank) { return std::pair(all_[rank].key, rank); });
    return ranks;
  }

  CommunicatorImpl& parent_;
  const ColorAndKey own_;
  std::vector<ColorAndKey> all_;

  bool is_checking_ = false;
  Task check_;
  int failed_rank_ = -1;
  std::exception_ptr error_;

  std::mutex taking_mutex_;
  Communicator part_ = Access::own(nullptr);
  bool is_taken_ = false;
};

}  // namespace detail

template <class Result>
auto Calls<Result>::split(int color, int key, const CallOptions& options) -> Part {
  std::shared_ptr<detail::Split> split;
  const auto describe = [&](CallBuilder& call) {
    split = std::make_shared<detail::Split>(self(), color, key);
    split->set_buffers(call);
    call.continuation(split);
  };
  if constexpr (std::is_void_v<Result>) {
    submit<void>(self(), Collective::allgather, Form::split, options, describe);
    return split->take();
  } else if constexpr (std::is_same_v<Result, Work>) {
    return submit<Work>(self(), Collective::allgather, Form::split, options, describe);
  } else {
    self().engine().require_own();
    self().count_refusal(0);
    throw InvalidArgument("split: it cannot be enqueued");
  }
}

template Communicator Calls<void>::split(int, int, const CallOptions&);
template Work Calls<Work>::split(int, int, const CallOptions&);
template Enqueued Calls<Enqueued>::split(int, int, const CallOptions&);

Communicator Work::take_part() const {
  wait();
  auto* split = completion_ ? dynamic_cast<detail::Split*>(completion_->continuation()) : nullptr;
  if (split == nullptr) throw InvalidArgument("take_part: this Work is not that of a split");
  return split->take();
}

}  // namespace gloo_rocm
