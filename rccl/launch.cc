#include "rccl/launch.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "rccl/clusters.h"
#include "rccl/errors.h"
#include "rccl/gpu.h"

namespace gloo_rocm::rccl {
namespace {

std::size_t bytes_of(const Call& call) {
  return call.message().count() * size_of(call.message().type());
}

constexpr std::size_t kLaunchesThatNeverBlock = 256;

// An estimate. A premultiplied sum may take two launches for each 4 MiB of its input.
std::size_t count_launches(std::span<const Call* const> collectives) {
  std::size_t launches = 0;
  for (const Call* call : collectives) {
    const std::size_t bytes = call->input.count() * size_of(call->input.type());
    launches += 2 + (call->op.own_factor() ? bytes >> 21 : 0);
  }
  return launches;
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

class Launch {
 public:
  // Throws, and starts nothing, if the calls do not fit together.
  explicit Launch(std::span<const Call> calls)
      : own_messages_(pair_own_messages(calls)), clusters_(Cluster::of(calls)) {
    for (const Call& call : calls) {
      if (call.is_to_itself()) continue;
      (!call.is_on_device  ? on_host_
       : call.is_message() ? messages_
                           : collectives_)
          .push_back(&call);
    }
    // The calls lie in one array, so their addresses keep the program's order.
    const auto place_of = [](const Call* call) { return std::pair(call->rank->seniority(), call); };
    std::ranges::sort(collectives_, {}, place_of);
    std::ranges::sort(messages_, {}, place_of);
  }

  void run() {
    for (const Cluster& cluster : clusters_) cluster.begin();
    for (const OwnMessage& message : own_messages_)
      attempt({&message.send, 1}, [&] { copy(message); });
    enqueue_collectives();
    for (const Cluster& cluster : clusters_) enqueue_messages(cluster);
    for (const Cluster& cluster : clusters_) attempt({}, [&] { cluster.end(); });

    std::vector<Work> works;
    for (const Call* call : on_host_) attempt({&call, 1}, [&] { works.push_back(call->start()); });
    for (const Work& work : works) attempt({}, [&] { work.wait(); });
    if (error_) std::rethrow_exception(error_);
  }

 private:
  const Cluster& cluster_of(const Call& call) const {
    return *std::ranges::find_if(clusters_, [&](auto& each) { return each.has(call); });
  }

  // A launch blocks once the driver holds about a thousand. If those wait for another of this
  // thread's ranks, that rank's launches must not come behind them. So in a long group, each
  // cluster gets a thread.
  void enqueue_collectives() {
    const auto enqueue = [this](const Cluster* only) {
      for (const Call* call : collectives_) {
        if (only != nullptr && !only->has(*call)) continue;
        attempt({&call, 1}, [&] { call->enqueue(cluster_of(*call).stream_for(*call)); });
      }
    };
    const auto are_peers = [](const Call* a, const Call* b) {
      return a->rank.get() != b->rank.get() && a->rank->seniority() == b->rank->seniority();
    };
    if (std::ranges::adjacent_find(collectives_, are_peers) == collectives_.end() ||
        count_launches(collectives_) < kLaunchesThatNeverBlock ||
        std::ranges::any_of(clusters_, &Cluster::needs_this_thread))
      return enqueue(nullptr);
    std::vector<std::future<void>> ends;
    for (const Cluster& cluster : clusters_) {
      attempt(collectives_,
              [&] { ends.push_back(std::async(std::launch::async, enqueue, &cluster)); });
    }
  }

  void copy(const OwnMessage& message) const {
    void* to = message.recv->output.data();
    const void* from = message.send->input.data();
    const std::size_t bytes = bytes_of(*message.send);
    if (bytes == 0 || to == from) return;
    if (!message.send->is_on_device) return static_cast<void>(std::memmove(to, from, bytes));
    const Cluster& cluster = cluster_of(*message.send);
    gpus()->enqueue_copy(cluster.gpu(), to, from, bytes, cluster.stream_for(*message.send));
  }

  void enqueue_messages(const Cluster& cluster) {
    std::vector<const Call*> calls;
    std::vector<BatchedMessage> batch;
    for (const Call* call : messages_) {
      if (!cluster.has(*call)) continue;
      calls.push_back(call);
      batch.push_back({&call->rank.comm(), call->message().on_device(cluster.stream_for(*call)),
                       call->peer, call->kind == Call::Kind::send});
    }
    if (calls.empty()) return;
    attempt(calls, [&] {
      calls.size() == 1 ? calls[0]->enqueue(cluster.stream_for(*calls[0]))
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
      if (const std::lock_guard lock(error_mutex_); !error_) error_ = std::current_exception();
      for (const Call* call : calls)
        call->rank.comm().abort(concat("a call of a group has not started: ", error.what()));
    }
  }

  const std::vector<OwnMessage> own_messages_;
  const std::vector<Cluster> clusters_;
  std::vector<const Call*> on_host_;
  std::vector<const Call*> collectives_;
  std::vector<const Call*> messages_;
  std::mutex error_mutex_;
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
