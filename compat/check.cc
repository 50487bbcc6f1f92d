// What a request must look like.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>
#include <utility>

#include "compat/collectives.h"

namespace gloo::compat {
namespace {

class Checker {
 public:
  Checker(const Request& request, int rank, int size)
      : request_(request),
        inputs_(request.inputs),
        outputs_(request.outputs),
        rank_(rank),
        size_(size),
        is_root_(request.root == rank) {}

  void check() const {
    require(request_.timeout.count() >= 0, "the timeout is negative");
    require(request_.root >= 0 && std::cmp_less(request_.root, size_), "the root is ",
            request_.root, ", but the ranks are 0 to ", size_ - 1);
    switch (request_.collective) {
      case Collective::allgather: return allgather();
      case Collective::allgatherv: return allgatherv();
      case Collective::allreduce:
      case Collective::reduce: return reduction();
      case Collective::alltoall: return alltoall();
      case Collective::alltoallv: return alltoallv();
      case Collective::barrier: return;
      case Collective::broadcast: return broadcast();
      case Collective::gather: return gather();
      case Collective::gatherv: return gatherv();
      case Collective::reduce_scatter: return reduce_scatter();
      case Collective::scatter: return scatter();
    }
  }

 private:
  template <class... Parts>
  void require(bool is_valid, const Parts&... fault) const {
    GLOO_ENFORCE(is_valid, describe(request_), ": ", fault..., ".");
  }

  // The size that all buffers of one side have.
  std::size_t bytes(const std::vector<Memory>& side) const {
    const char* name = &side == &inputs_ ? "input" : "output";
    require(!side.empty(), "there is no ", name);
    for (const Memory& each : side) {
      require(each.data != nullptr || each.bytes == 0, "an ", name, " is null");
      require(each.bytes == side[0].bytes, "one ", name, " has ", side[0].bytes,
              " bytes, but another ", each.bytes);
    }
    return side[0].bytes;
  }

  void require_input_of(std::size_t expected) const {
    require(bytes(inputs_) == expected, "the input has ", bytes(inputs_), " bytes, but must have ",
            expected);
  }

  void require_output_of(std::size_t expected) const {
    require(bytes(outputs_) == expected, "the output has ", bytes(outputs_),
            " bytes, but must have ", expected);
  }

  void require_equal_shares() const {
    require(bytes(outputs_) % (size_ * request_.element.size) == 0, size_,
            " ranks cannot share the output equally");
  }

  void require_count_for_each(const std::vector<std::size_t>& shares) const {
    require(shares.size() == size_, "there are ", shares.size(), " counts for ", size_, " ranks");
  }

  void require_fit(const std::vector<std::size_t>& shares, const std::vector<Memory>& side) const {
    const std::size_t room = bytes(side);
    require_count_for_each(shares);
    const std::size_t total = std::accumulate(shares.begin(), shares.end(), std::size_t{0});
    require(total <= room, "the counts add up to ", total, " bytes, but the buffer has ", room);
  }

  // A rank's buffers are combined before the communicator sees any of them.
  void require_same_or_apart() const {
    if (inputs_.size() <= 1 && outputs_.size() == 1) return;
    std::vector<std::uintptr_t> starts;
    for (const std::vector<Memory>* side : {&inputs_, &outputs_}) {
      for (const Memory& each : *side) starts.push_back(std::bit_cast<std::uintptr_t>(each.data));
    }
    std::ranges::sort(starts);
    const auto overlap = [this](std::uintptr_t a, std::uintptr_t b) {
      return a != b && b - a < outputs_[0].bytes;
    };
    require(std::ranges::adjacent_find(starts, overlap) == starts.end(),
            "two buffers overlap, but are not the same");
    require(outputs_[0].bytes == 0 || std::ranges::count(inputs_.empty() ? outputs_ : inputs_,
                                                         outputs_[0].data, &Memory::data) <= 1,
            "the first output is among the inputs more than once");
  }

  void reduction() const {
    const std::size_t each = bytes(outputs_);
    if (!inputs_.empty()) require_input_of(each);
    require(each % request_.element.size == 0, "the output ends within an element");
    require(request_.function || each == 0, "there is no reduce function");
    require_same_or_apart();
  }

  void reduce_scatter() const {
    reduction();
    require_fit(request_.output_shares, outputs_);
  }

  void broadcast() const {
    const std::size_t each = bytes(outputs_);
    require(is_root_ || inputs_.empty(), "only the root may have an input");
    if (!inputs_.empty()) require_input_of(each);
  }

  void allgather() const {
    require_equal_shares();
    if (!inputs_.empty()) require_output_of(bytes(inputs_) * inputs_.size() * size_);
  }

  void allgatherv() const {
    require_fit(request_.output_shares, outputs_);
    if (!inputs_.empty()) require_input_of(request_.output_shares[rank_]);
  }

  void gather() const {
    const std::size_t own = bytes(inputs_);
    if (is_root_) require_output_of(own * size_);
  }

  void gatherv() const {
    const std::size_t own = bytes(inputs_);
    if (is_root_) return allgatherv();
    if (request_.output_shares.empty()) return;
    require_count_for_each(request_.output_shares);
    require(request_.output_shares[rank_] <= own, "the input is shorter than this rank's count");
  }

  void scatter() const {
    const std::size_t own = bytes(outputs_);
    if (!is_root_) return;
    require(inputs_.size() == size_, "there are ", inputs_.size(), " inputs for ", size_, " ranks");
    require_input_of(own);
  }

  void alltoall() const {
    require_equal_shares();
    require_input_of(bytes(outputs_));
  }

  void alltoallv() const {
    require_fit(request_.input_shares, inputs_);
    require_fit(request_.output_shares, outputs_);
    require(request_.input_shares[rank_] == request_.output_shares[rank_],
            "this rank's two counts for itself differ");
  }

  const Request& request_;
  const std::vector<Memory>& inputs_;
  const std::vector<Memory>& outputs_;
  const std::size_t rank_;
  const std::size_t size_;
  const bool is_root_;
};

}  // namespace

std::string describe(const Request& request) {
  constexpr std::array kNames{"allgather", "allgatherv", "allreduce",      "alltoall",
                              "alltoallv", "barrier",    "broadcast",      "gather",
                              "gatherv",   "reduce",     "reduce_scatter", "scatter"};
  return MakeString(kNames.at(static_cast<std::size_t>(request.collective)),
                    request.is_tag_a_slot ? " in slot " : " with tag ", request.tag);
}

void check(const Request& request, int rank, int size) {
  Checker(request, rank, size).check();
}

}  // namespace gloo::compat
