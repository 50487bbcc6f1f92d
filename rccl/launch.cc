#include "rccl/launch.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "rccl/errors.h"
#include "rccl/gpu.h"

namespace gloo_rocm::rccl {
namespace {

std::size_t bytes_of(const Call& call) {
  return call.message().count() * size_of(call.message().type());
}

std::uint64_t seniority_of(const Call* call) {
  return call->rank->seniority();
}

// A rank's message to itself, which is a copy.
struct OwnMessage {
  const Call* send;
  const Call* recv;
};

std::vector<OwnMessage> pair_own_messages(std::span<const Call> calls) {
  std::map<const Rank*, std::deque<const Call*>> unpaired;
  std::vector<OwnMessage> pairs;
  for (const Call& call : calls) {
    if (!call.is_to_itself()) continue;
    std::deque<const Call*>& waiting = unpaired[call.rank.get()];
    if (waiting.empty() || waiting.front()->kind == call.kind) {
      waiting.push_back(&call);
      continue;
    }
    const auto [send, recv] =
        pairs.emplace_back(call.kind == Call::Kind::send ? OwnMessage{&call, waiting.front()}
                                                         : OwnMessage{waiting.front(), &call});
    waiting.pop_front();
    if (bytes_of(*send) != bytes_of(*recv)) {
      throw UsageError(concat("rank ", call.peer, " sends ", bytes_of(*send),
                              " bytes to itself, but receives ", bytes_of(*recv)));
    }
    if (bytes_of(*send) > 0 && send->is_on_device != recv->is_on_device)
      throw UsageError(concat("rank ", call.peer, " sends to itself between the host and a GPU"));
  }
  for (const auto& [rank, waiting] : unpaired) {
    if (waiting.empty()) continue;
    throw UsageError(concat("a message of rank ", waiting.front()->peer,
                            " to itself needs its send and its receive in one group"));
  }
  return pairs;
}

// The calls on a GPU that share a rank or a stream, directly or through other calls. As with RCCL,
// they wait for all their streams, and all their streams wait for them.
class Cluster {
 public:
  explicit Cluster(const Call& call)
      : gpu_(call.rank->gpu().value()), ranks_{call.rank.get()}, streams_{call.stream} {}

  bool has(const Rank* rank) const { return ranks_.contains(rank); }

  bool touches(const Cluster& other) const {
    return gpu_ == other.gpu_ &&
           (std::ranges::find_first_of(ranks_, other.ranks_) != ranks_.end() ||
            std::ranges::find_first_of(streams_, other.streams_) != streams_.end());
  }

  bool shares_a_communicator_with(const Cluster& other) const {
    return std::ranges::find_first_of(ranks_, other.ranks_, {}, &Rank::seniority,
                                      &Rank::seniority) != ranks_.end();
  }

  void absorb(Cluster& other) {
    ranks_.merge(other.ranks_);
    streams_.merge(other.streams_);
  }

  int gpu() const { return gpu_; }
  void* stream() const { return *streams_.begin(); }

  // A rank that makes the same collectives outside a group keeps the program's order. So if the
  // shared order differs from that, every other communicator gets a second stream. The branches of
  // a graph may run in any order, so a capture stays on one stream.
  void plan(std::span<const Call* const> all_collectives) {
    std::vector<const Call*> own;
    for (const Call* call : all_collectives) {
      if (has(call->rank.get())) own.push_back(call);
    }
    std::map<std::uint64_t, Rank*> by_seniority;
    for (const Call* call : own) {
      if (by_seniority.emplace(seniority_of(call), call->rank.get()).first->second ==
          call->rank.get())
        continue;
      throw UsageError(
          "two ranks of a communicator have collectives on one stream, where each would wait for "
          "the other");
    }
    if (std::ranges::is_sorted(own, {}, seniority_of) || gpus()->is_capturing(stream())) return;
    for (bool is_aside = false; const auto& [seniority, rank] : by_seniority) {
      if (std::exchange(is_aside, !is_aside)) aside_.insert(rank);
    }
    side_stream_ = by_seniority.begin()->second->side_stream();
  }

  void* stream_for(const Rank* rank) const {
    return aside_.contains(rank) ? side_stream_ : stream();
  }

  void begin() const {
    for (void* other : streams_) order(stream(), other);
    if (!aside_.empty()) order(side_stream_, stream());
  }

  void end() const {
    if (!aside_.empty()) order(stream(), side_stream_);
    for (void* other : streams_) order(other, stream());
  }

 private:
  void order(void* later, void* earlier) const {
    if (later != earlier) gpus()->order_after(gpu_, later, earlier);
  }

  int gpu_;
  std::set<const Rank*> ranks_;
  std::set<void*> streams_;
  std::set<const Rank*> aside_;
  void* side_stream_ = nullptr;
};

class Launch {
 public:
  // Throws, and starts nothing, if the calls do not fit together.
  explicit Launch(std::span<const Call> calls) : own_messages_(pair_own_messages(calls)) {
    for (const Call& call : calls) {
      if (call.is_on_device) add_to_clusters(call);
      if (call.is_to_itself()) continue;
      (!call.is_on_device  ? on_host_
       : call.is_message() ? messages_
                           : collectives_)
          .push_back(&call);
    }
    join_unordered_clusters();
    for (Cluster& cluster : clusters_) cluster.plan(collectives_);
    // The calls lie in one array, so their addresses keep the program's order.
    const auto place_of = [](const Call* call) { return std::pair(seniority_of(call), call); };
    std::ranges::sort(collectives_, {}, place_of);
    std::ranges::sort(messages_, {}, place_of);
  }

  void run() {
    for (const Cluster& cluster : clusters_) cluster.begin();
    for (const OwnMessage& message : own_messages_)
      attempt({&message.send, 1}, [&] { copy(message); });
    for (const Call* call : collectives_) {
      attempt({&call, 1}, [&] { call->enqueue(cluster_of(*call).stream_for(call->rank.get())); });
    }
    for (const Cluster& cluster : clusters_) enqueue_messages(cluster);
    for (const Cluster& cluster : clusters_) attempt({}, [&] { cluster.end(); });

    std::vector<Work> works;
    for (const Call* call : on_host_) attempt({&call, 1}, [&] { works.push_back(call->start()); });
    for (const Work& work : works) attempt({}, [&] { work.wait(); });
    if (error_) std::rethrow_exception(error_);
  }

 private:
  void add_to_clusters(const Call& call) {
    if (std::ranges::any_of(seen_, [&](const Call* earlier) {
          return earlier->rank.get() == call.rank.get() && earlier->stream == call.stream;
        }))
      return;
    seen_.push_back(&call);
    Cluster joined(call);
    std::erase_if(clusters_, [&](Cluster& other) {
      if (!joined.touches(other)) return false;
      joined.absorb(other);
      return true;
    });
    clusters_.push_back(std::move(joined));
  }

  // Streams may share a hardware queue. Two kernels of messages, or two branches of a graph, would
  // enter it in an order that the ranks do not share. But the ranks of one communicator wait for
  // each other, so they stay apart.
  void join_unordered_clusters() {
    const auto has_messages = [&](const Cluster& cluster) {
      return std::ranges::any_of(messages_,
                                 [&](auto* call) { return cluster.has(call->rank.get()); });
    };
    const auto are_unordered = [&](const Cluster& first, const Cluster& second) {
      if (first.gpu() != second.gpu() || first.shares_a_communicator_with(second)) return false;
      const bool is_captured = gpus()->is_capturing(first.stream());
      return is_captured == gpus()->is_capturing(second.stream()) &&
             (is_captured || (has_messages(first) && has_messages(second)));
    };
    for (auto first = clusters_.begin(); first != clusters_.end(); ++first) {
      for (auto second = std::next(first); second != clusters_.end();) {
        if (are_unordered(*first, *second)) {
          first->absorb(*second);
          second = clusters_.erase(second);
        } else {
          ++second;
        }
      }
    }
  }

  const Cluster& cluster_of(const Call& call) const {
    return *std::ranges::find_if(clusters_, [&](auto& each) { return each.has(call.rank.get()); });
  }

  void copy(const OwnMessage& message) const {
    void* to = message.recv->output.data();
    const void* from = message.send->input.data();
    const std::size_t bytes = bytes_of(*message.send);
    if (bytes == 0 || to == from) return;
    if (!message.send->is_on_device) return static_cast<void>(std::memmove(to, from, bytes));
    const Cluster& cluster = cluster_of(*message.send);
    gpus()->enqueue_copy(cluster.gpu(), to, from, bytes, cluster.stream());
  }

  void enqueue_messages(const Cluster& cluster) {
    std::vector<const Call*> calls;
    std::vector<BatchedMessage> batch;
    for (const Call* call : messages_) {
      if (!cluster.has(call->rank.get())) continue;
      calls.push_back(call);
      batch.push_back({&call->rank.comm(), call->message().on_device(cluster.stream()), call->peer,
                       call->kind == Call::Kind::send});
    }
    if (calls.empty()) return;
    attempt(calls, [&] {
      calls.size() == 1 ? calls[0]->enqueue(cluster.stream())
                        : enqueue_batch(batch, calls[0]->rank->options());
    });
  }

  // The group's other calls may depend on calls that fail to start, and would wait for ever. So
  // that fails their communicators.
  template <class Action>
  void attempt(std::span<const Call* const> calls, Action action) {
    try {
      action();
    } catch (const std::exception& error) {
      if (!error_) error_ = std::current_exception();
      for (const Call* call : calls)
        call->rank.comm().abort(concat("a call of a group has not started: ", error.what()));
    }
  }

  const std::vector<OwnMessage> own_messages_;
  std::vector<const Call*> on_host_;
  std::vector<const Call*> collectives_;
  std::vector<const Call*> messages_;
  std::vector<const Call*> seen_;  // A call for each pair of a rank and a stream.
  std::vector<Cluster> clusters_;
  std::exception_ptr error_;
};

}  // namespace

void launch(std::span<const Call> calls) {
  if (calls.size() == 1 && !calls[0].is_to_itself())
    return calls[0].is_on_device ? calls[0].enqueue(calls[0].stream) : calls[0].run();
  std::optional<Launch> group;
  try {
    group.emplace(calls);
  } catch (const std::exception&) {
    for (const Call& call : calls) call.skip();
    throw;
  }
  group->run();
}

}  // namespace gloo_rocm::rccl
