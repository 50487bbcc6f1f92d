// What the peers share: they measure blocking calls on float32 in host memory, with sums.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "benchmarks/cli/arguments.h"
#include "benchmarks/run/program.h"
#include "benchmarks/workload/backend.h"

namespace gloo_rocm::bench {

class Peer : public Backend {
 public:
  int rank() const final { return rank_; }
  int size() const final { return size_; }

  AlgorithmInfo last_algorithm() const override { return {algorithm_, Guarantee::any_order}; }

 protected:
  Peer(const Arguments& arguments, int rank, int size)
      : algorithm_(arguments.algorithm), rank_(rank), size_(size) {
    const Workload& work = arguments.work;
    if (work.type != DataType::float32) throw InvalidArgument("--type: a peer has only float32");
    if (work.op != ReduceOp::sum) throw InvalidArgument("--op: a peer has only sum");
    if (work.in_flight > 0) throw InvalidArgument("--in-flight: a peer has only blocking calls");
    if (work.groups > 1) throw InvalidArgument("--groups: a peer has only one group");
  }

  const std::string& algorithm() const { return algorithm_; }

 private:
  std::string algorithm_;
  int rank_;
  int size_;
};

/// A peer that is told its rank and size, and has only allreduce and broadcast, both in place.
class BasicPeer : public Peer {
 public:
  static std::vector<Collective> collectives() {
    return {Collective::allreduce, Collective::broadcast};
  }

  std::function<void()> prepare(const Workload& work, std::span<const Operands> operands) final {
    const std::span data(static_cast<float*>(operands.front().output.data()), work.count());
    reduces_ = work.reduces();
    return reduces_ ? prepare_allreduce(data) : prepare_broadcast(data, work.root);
  }

  AlgorithmInfo last_algorithm() const final {
    return {algorithm(), reduces_ ? allreduce_guarantee() : Guarantee::any_order};
  }

 protected:
  explicit BasicPeer(const Arguments& arguments)
      : Peer(arguments, arguments.options.rank.value_or(0), required_ranks(arguments)) {
    if (!arguments.work.in_place) throw InvalidArgument("--out-of-place: this peer works in place");
  }

 private:
  static int required_ranks(const Arguments& arguments) {
    if (!arguments.options.size) throw InvalidArgument("--ranks is required");
    return *arguments.options.size;
  }

  virtual std::function<void()> prepare_allreduce(std::span<float> data) = 0;
  virtual std::function<void()> prepare_broadcast(std::span<float> data, int root) = 0;
  virtual Guarantee allreduce_guarantee() const { return Guarantee::any_order; }

  bool reduces_ = false;
};

}  // namespace gloo_rocm::bench
