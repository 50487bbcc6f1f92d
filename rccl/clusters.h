// Which streams the calls of a group run on, if their buffers are on a GPU.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "rccl/call.h"

namespace gloo_rocm::rccl {

/// Calls that run on one stream. As with RCCL, they wait for all the streams that they name, and
/// all those streams wait for them.
class Cluster {
 public:
  /// Calls that share a rank or a stream are in one cluster, as are those that the GPU could run in
  /// an order of its own. Throws UsageError if the collectives of a cluster could never end.
  static std::vector<Cluster> of(std::span<const Call> calls);

  bool has(const Call& call) const { return call.is_on_device && ranks_.contains(call.rank.get()); }
  int gpu() const { return gpu_; }

  /// Whether its stream is hipStreamPerThread, which means another stream on any other thread.
  bool needs_this_thread() const { return number_of(stream()) == 2; }

  /// Queue the calls between these two.
  void begin() const;
  void end() const;

  /// It is the same for all messages.
  void* stream_for(const Call& call) const;

 private:
  explicit Cluster(const Call& call);

  template <class Predicate>
  static void join(std::vector<Cluster>& clusters, Predicate belong_together);

  void* stream() const { return *streams_.begin(); }
  bool touches(const Cluster& other) const;
  bool is_unordered_with(const Cluster& other, std::span<const Call> calls) const;
  void plan(std::span<const Call> calls);
  void order(void* later, void* earlier) const;

  int gpu_;
  std::set<const Rank*> ranks_;
  std::set<void*> streams_;

  // A second stream, if any, and the calls that are on it.
  void* side_stream_ = nullptr;
  std::set<const Rank*> collectives_aside_;
  bool are_messages_aside_ = false;
};

}  // namespace gloo_rocm::rccl
