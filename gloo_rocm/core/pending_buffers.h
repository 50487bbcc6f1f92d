// A registry of the memory that a process's pending calls use. It refuses a call that would read
// what a pending call still writes, or write what a pending call still needs.
#pragma once

#include <array>
#include <atomic>
#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "gloo_rocm/plan/tiling.h"

namespace gloo_rocm {

struct CollectiveCall;
struct P2pCall;

/// Thread-safe.
class PendingBuffers {
  // The counts that a claim has raised. Most calls have one or two buffers.
  struct Release {
    std::array<std::size_t*, 2> first;
    std::vector<std::size_t*> rest;

    void operator()(PendingBuffers* owner) const noexcept { owner->release(*this); }
  };

 public:
  /// An operation's memory is pending while its claim lives. A claim must not outlive the registry.
  using Claim = std::unique_ptr<PendingBuffers, Release>;

  /// Any address that is unique to one communicator.
  using CommunicatorId = const void*;

  bool is_empty() const { return count_.load(std::memory_order_relaxed) == 0; }

  /// Throws InvalidArgument if `call` conflicts with a pending call.
  Claim claim(CommunicatorId communicator, Group group, const CollectiveCall& call);
  Claim claim(CommunicatorId communicator, Group group, const P2pCall& call);

  /// Whether a pending send of `communicator` has yet to read from `extent`.
  bool is_being_sent(CommunicatorId communicator, Extent extent);

 private:
  struct Use {
    std::uintptr_t start;
    std::size_t bytes;
    CommunicatorId communicator = nullptr;
    std::uint64_t tag = 0;  // Set only for a collective.
    bool is_p2p = false;
    bool writes = false;

    auto operator<=>(const Use&) const = default;
  };

  // How many pending calls have each use. A use whose count falls to 0 is stale, and stays for a
  // while: a repeated call then allocates nothing, and many uses go in one pass over the tree.
  using Counts = std::map<Use, std::size_t>;

  template <class ForEachUse, class Name>
  Claim claim(ForEachUse for_each_use, Name name_call);
  void enter(Release& claimed, const Use& use);
  void release(const Release& claimed) noexcept;

  template <class Test>
  const Use* find_overlapping(const Use& use, bool among_writes, Test test);

  std::mutex mutex_;
  std::atomic<std::size_t> count_ = 0;  // The live claims. Written under the lock.

  // The reads and the writes are apart, so that a read does not search the many reads of one
  // buffer. Each is keyed by the bit width of the size, which bounds how far back an overlapping
  // use starts.
  std::array<std::map<int, Counts>, 2> uses_;
  std::size_t live_uses_ = 0;
  std::size_t stale_uses_ = 0;
};

}  // namespace gloo_rocm
