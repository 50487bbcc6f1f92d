#include "benchmarks/main/calls.h"

#include <algorithm>
#include <vector>

#include "benchmarks/check/pattern.h"

namespace gloo_rocm::bench {

namespace {

Reduction reduction_of(const Workload& work) {
  if (work.op == ReduceOp::scaled_sum) return Reduction::scaled_sum(work.factor);
  if (work.op != ReduceOp::custom) return work.op;
  return Reduction::custom(
      [size = size_of(work.type)](void* total, const void* next, std::size_t count) {
        triple_and_add(total, next, count * size);
      });
}

// A collective with its arguments, which are put together before the timing starts.
class BoundCall {
 public:
  BoundCall(const Workload& work, const Operands& operands, Algorithm algorithm)
      : collective_(work.collective),
        root_(work.root),
        op_(reduction_of(work)),
        options_{.algorithm = algorithm,
                 .stream = work.is_enqueued ? operands.input.stream() : nullptr},
        input_(operands.input),
        output_(operands.output),
        inputs_(input_, operands.counts),
        outputs_(output_, operands.counts),
        list_(operands.list) {}

  template <class Result>
  Result operator()(Calls<Result>& calls) const {
    using enum Collective;
    switch (collective_) {
      case allreduce: return calls.allreduce(input_, output_, op_, options_);
      case broadcast: return calls.broadcast(input_, output_, root_, options_);
      case reduce: return calls.reduce(input_, output_, root_, op_, options_);
      case barrier: return calls.barrier(options_);
      case allgather: return calls.allgather(input_, output_, options_);
      case reduce_scatter: return calls.reduce_scatter(input_, output_, op_, options_);
      case all_to_all: return calls.all_to_all(input_, output_, options_);
      case gather: return calls.gather(input_, output_, root_, options_);
      case scatter: return calls.scatter(input_, output_, root_, options_);
      case allgatherv: return calls.allgatherv(input_, outputs_, options_);
      case reduce_scatterv: return calls.reduce_scatterv(inputs_, output_, op_, options_);
      case all_to_allv: return calls.all_to_allv(inputs_, outputs_, options_);
      case gatherv: return calls.gatherv(input_, outputs_, root_, options_);
      case scatterv: return calls.scatterv(inputs_, output_, root_, options_);
      case allreduce_fused: return calls.allreduce_fused(list_, op_, options_);
      case broadcast_fused: return calls.broadcast_fused(list_, root_, options_);
      case allreduce_replicas: return calls.allreduce_replicas(list_, op_, options_);
      case broadcast_replicas: return calls.broadcast_replicas(list_, root_, options_);
      case send_recv:
      case ping_pong:
      case one_way: break;
    }
    throw InvalidArgument("a message is no collective");
  }

 private:
  Collective collective_;
  int root_;
  Reduction op_;
  CallOptions options_;
  ConstBuffer input_;
  Buffer output_;
  ConstShares inputs_;
  Shares outputs_;
  std::vector<Buffer> list_;
};

// Lets `start` begin calls, and then waits for all those calls.
template <class Start>
std::function<void()> start_and_wait(Start start) {
  return [start, pending = std::vector<Work>()]() mutable {
    start(pending);
    for (const Work& work : pending) work.wait();
    pending.clear();
  };
}

// On one stream a receive holds up the calls behind it, so in a ring every rank sends first.
std::function<void()> prepare_queued_messages(Communicator& comm, const Workload& work,
                                              const Operands& message) {
  const auto send = [&comm, data = message.input](int peer) { comm.enqueue().send(data, peer); };
  const auto recv = [&comm, data = message.output](int peer) { comm.enqueue().recv(data, peer); };
  const int rank = comm.rank();
  if (work.collective == Collective::send_recv) {
    return [=, size = comm.size()] {
      send((rank + 1) % size);
      recv((rank + size - 1) % size);
    };
  }
  const int partner = rank ^ 1;
  if (partner == comm.size()) return [] {};
  return [=, is_answered = work.collective == Collective::ping_pong, messages = work.messages] {
    for (int sent = 0; sent < messages; ++sent) rank < partner ? send(partner) : recv(partner);
    if (is_answered) rank < partner ? recv(partner) : send(partner);
  };
}

// The receive is asynchronous even without --in-flight: a ring of ranks that all wait in send()
// never moves.
std::function<void()> prepare_ring_exchange(Communicator& comm, const Workload& work,
                                            const std::vector<Operands>& messages) {
  const int next = (comm.rank() + 1) % comm.size();
  const int previous = (comm.rank() + comm.size() - 1) % comm.size();
  return start_and_wait([=, &comm](std::vector<Work>& pending) {
    for (const Operands& message : messages) {
      pending.push_back(comm.async().recv(message.output, previous));
      if (work.in_flight == 0) {
        comm.send(message.input, next);
      } else {
        pending.push_back(comm.async().send(message.input, next));
      }
    }
  });
}

std::function<void()> prepare_ping_pong(Communicator& comm, const Operands& message) {
  const int partner = comm.rank() ^ 1;
  if (partner == comm.size()) return [] {};
  return [=, &comm, serves = comm.rank() < partner] {
    if (serves) comm.send(message.input, partner);
    comm.recv(message.output, partner);
    if (!serves) comm.send(message.input, partner);
  };
}

std::function<void()> prepare_one_way(Communicator& comm, const Workload& work,
                                      const std::vector<Operands>& messages) {
  const int partner = comm.rank() ^ 1;
  if (partner == comm.size()) return [] {};
  return start_and_wait([=, &comm, sends = comm.rank() < partner](std::vector<Work>& pending) {
    for (const Operands& message : messages) {
      for (int sent = 0; sent < work.messages; ++sent) {
        if (work.in_flight > 0) {
          pending.push_back(sends ? comm.async().send(message.input, partner)
                                  : comm.async().recv(message.output, partner));
        } else if (sends) {
          comm.send(message.input, partner);
        } else {
          comm.recv(message.output, partner);
        }
      }
    }
  });
}

// Each pair has a communicator of its own. Within the job's, a rank would keep its connections to
// all earlier partners, and run out of descriptors among hundreds of hosts.
class SplitPairing final : public Pairing {
 public:
  SplitPairing(Communicator& job, std::chrono::milliseconds timeout)
      : job_(job), timeout_(timeout) {}

  void join(std::optional<int> partner) override {
    pair_ = job_.split(partner ? std::min(*partner, job_.rank()) : kNoColor);
  }

  void send(const Buffer& message) override { pair_->send(message, 1 - pair_->rank()); }
  void recv(const Buffer& message) override { pair_->recv(message, 1 - pair_->rank()); }

  // A pair that is stuck times out first, so that its error names the link.
  void wait_for_all(std::chrono::duration<double> busy) override {
    using Seconds = std::chrono::duration<double>;
    const Seconds limit = std::min<Seconds>(busy + 2 * Seconds(timeout_), std::chrono::years(1));
    job_.barrier({.timeout = std::chrono::ceil<std::chrono::milliseconds>(limit)});
  }

  void abort(const std::string& reason) override { job_.abort(reason); }
  void leave() override { pair_.reset(); }

 private:
  Communicator& job_;
  std::chrono::milliseconds timeout_;
  std::optional<Communicator> pair_;
};

}  // namespace

std::unique_ptr<Pairing> pair_by_splitting(Communicator& job, const Options& options) {
  return std::make_unique<SplitPairing>(job, tools::startup_timeout(options));
}

std::function<void()> prepare_calls(Communicator& comm, const Workload& work,
                                    std::span<const Operands> operands, Algorithm algorithm) {
  if (work.is_enqueued && is_message(work.collective)) {
    return prepare_queued_messages(comm, work, operands.front());
  }
  if (work.collective == Collective::ping_pong) return prepare_ping_pong(comm, operands.front());
  if (work.collective == Collective::send_recv) {
    return prepare_ring_exchange(comm, work, {operands.begin(), operands.end()});
  }
  if (work.collective == Collective::one_way) {
    return prepare_one_way(comm, work, {operands.begin(), operands.end()});
  }
  std::vector<BoundCall> calls;
  for (const Operands& each : operands) calls.emplace_back(work, each, algorithm);
  if (work.is_enqueued) {
    return [&comm, call = calls.front()] {
      Calls<Enqueued> stream = comm.enqueue();
      call(stream);
    };
  }
  if (work.in_flight == 0) return [&comm, call = calls.front()] { call(comm); };
  return start_and_wait([&comm, calls](std::vector<Work>& pending) {
    Calls<Work> async = comm.async();
    for (const BoundCall& call : calls) pending.push_back(call(async));
  });
}

}  // namespace gloo_rocm::bench
