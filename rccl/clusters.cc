#include "rccl/clusters.h"

#include <algorithm>
#include <map>
#include <utility>

#include "rccl/errors.h"
#include "rccl/gpu.h"

namespace gloo_rocm::rccl {

Cluster::Cluster(const Call& call)
    : gpu_(call.rank->gpu().value()), ranks_{call.rank.get()}, streams_{call.stream} {}

template <class Predicate>
void Cluster::join(std::vector<Cluster>& clusters, Predicate belong_together) {
  for (auto first = clusters.begin(); first != clusters.end();) {
    const auto second = std::find_if(first + 1, clusters.end(), [&](const Cluster& other) {
      return first->gpu_ == other.gpu_ && belong_together(*first, other);
    });
    if (second == clusters.end()) {
      ++first;
      continue;
    }
    first->ranks_.merge(second->ranks_);
    first->streams_.merge(second->streams_);
    clusters.erase(second);
  }
}

std::vector<Cluster> Cluster::of(std::span<const Call> calls) {
  std::vector<Cluster> clusters;
  for (const Call& call : calls) {
    if (!call.is_on_device) continue;
    const auto own = std::ranges::find_if(clusters, [&](auto& each) { return each.has(call); });
    if (own == clusters.end()) {
      clusters.push_back(Cluster(call));
    } else {
      own->streams_.insert(call.stream);
    }
  }
  join(clusters, [](const Cluster& a, const Cluster& b) { return a.touches(b); });
  join(clusters, [&](const Cluster& a, const Cluster& b) { return a.is_unordered_with(b, calls); });
  for (Cluster& cluster : clusters) cluster.plan(calls);
  return clusters;
}

bool Cluster::touches(const Cluster& other) const {
  return std::ranges::find_first_of(streams_, other.streams_) != streams_.end();
}

// Streams may share a hardware queue. Two kernels of messages, or two branches of a graph, would
// enter it in an order that the ranks do not share. But the ranks of one communicator wait for each
// other, so they stay apart.
bool Cluster::is_unordered_with(const Cluster& other, std::span<const Call> calls) const {
  if (std::ranges::find_first_of(ranks_, other.ranks_, {}, &Rank::seniority, &Rank::seniority) !=
      ranks_.end())
    return false;
  const auto has_messages = [calls](const Cluster& cluster) {
    return std::ranges::any_of(calls, [&](const Call& call) {
      return cluster.has(call) && call.is_message() && !call.is_to_itself();
    });
  };
  const std::optional<std::uint64_t> capture = gpus()->capture_of(stream());
  return capture == gpus()->capture_of(other.stream()) &&
         (capture || (has_messages(*this) && has_messages(other)));
}

// A rank that makes the same calls outside a group keeps the program's order. So where the order of
// the launch differs from that, a second stream lets the calls pass each other. More streams could
// fill the GPU with kernels that wait. The branches of a graph may run in any order, so a capture
// stays on one stream.
void Cluster::plan(std::span<const Call> calls) {
  std::map<std::uint64_t, Rank*> by_seniority;
  bool has_seen_message = false;
  bool are_messages_moved = false;
  bool are_collectives_moved = false;
  for (const Call& call : calls) {
    if (!has(call) || call.is_to_itself()) continue;
    has_seen_message |= call.is_message();
    if (call.is_message()) continue;
    const auto entry = by_seniority.emplace(call.rank->seniority(), call.rank.get()).first;
    if (entry->second != call.rank.get()) {
      throw UsageError(
          "two ranks of a communicator have collectives on one stream, where each would wait for "
          "the other");
    }
    are_messages_moved |= has_seen_message;
    are_collectives_moved |= std::next(entry) != by_seniority.end();
  }
  if (!(are_messages_moved || are_collectives_moved) || gpus()->capture_of(stream())) return;
  side_stream_ = by_seniority.begin()->second->side_stream();
  are_messages_aside_ = are_messages_moved;
  for (bool is_aside = false; const auto& [seniority, rank] : by_seniority) {
    if (std::exchange(is_aside, !is_aside) && are_collectives_moved)
      collectives_aside_.insert(rank);
  }
}

void* Cluster::stream_for(const Call& call) const {
  const bool is_aside =
      call.is_message() ? are_messages_aside_ : collectives_aside_.contains(call.rank.get());
  return is_aside ? side_stream_ : stream();
}

void Cluster::begin() const {
  for (void* other : streams_) order(stream(), other);
  if (side_stream_ != nullptr) order(side_stream_, stream());
}

void Cluster::end() const {
  if (side_stream_ != nullptr) order(stream(), side_stream_);
  for (void* other : streams_) order(other, stream());
}

void Cluster::order(void* later, void* earlier) const {
  if (later != earlier) gpus()->order_after(gpu_, later, earlier);
}

}  // namespace gloo_rocm::rccl
