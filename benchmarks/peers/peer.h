// What the peers share: they measure float32 sums and broadcasts, in place in host memory.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "benchmarks/arguments.h"
#include "benchmarks/group.h"

namespace gloo_rocm::bench {

class Peer : public Group {
 public:
  int rank() const final { return rank_; }
  int size() const final { return size_; }

  std::function<void()> prepare(const Workload& work, Buffer /*input*/, Buffer output) final {
    if (work.type != DataType::float32 || work.op != ReduceOp::sum || !work.in_place) {
      throw InvalidArgument("a peer measures only float32 sums in place");
    }
    const std::span data(static_cast<float*>(output.data()), output.count());
    reduces_ = work.reduces();
    return reduces_ ? prepare_allreduce(data) : prepare_broadcast(data, work.root);
  }

  Method last_method() const final {
    return {algorithm_, reduces_ ? allreduce_promise() : Promise::any_order};
  }

 protected:
  Peer(const Arguments& arguments, int rank, int size)
      : algorithm_(arguments.algorithm), rank_(rank), size_(size) {
    if (arguments.work.root >= size) throw InvalidArgument("--root is not one of the ranks");
  }

  /// For a peer that has no launcher of its own.
  explicit Peer(const Arguments& arguments)
      : Peer(arguments, arguments.options.rank.value_or(0), required_ranks(arguments)) {}

  const std::string& algorithm() const { return algorithm_; }

 private:
  static int required_ranks(const Arguments& arguments) {
    if (!arguments.options.size) throw InvalidArgument("--ranks is required");
    return *arguments.options.size;
  }

  virtual std::function<void()> prepare_allreduce(std::span<float> data) = 0;
  virtual std::function<void()> prepare_broadcast(std::span<float> data, int root) = 0;
  virtual Promise allreduce_promise() const { return Promise::any_order; }

  std::string algorithm_;
  int rank_;
  int size_;
  bool reduces_ = false;
};

}  // namespace gloo_rocm::bench
