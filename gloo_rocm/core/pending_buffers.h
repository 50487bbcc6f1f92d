// The memory that a process's asynchronous calls are using, so that no other call reads what one of
// them is still writing, or writes what one of them still needs.
#pragma once

#include <atomic>
#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "gloo_rocm/plan/layout.h"

namespace gloo_rocm {

class Mesh;
struct CollectiveCall;
struct P2pCall;

/// Thread-safe.
class PendingBuffers {
  struct Entry;
  struct Release {
    void operator()(Entry* entry) const noexcept;
  };

 public:
  /// An operation's memory counts as pending for as long as this lives. It must not outlive the
  /// PendingBuffers.
  using Claim = std::unique_ptr<Entry, Release>;

  PendingBuffers();
  PendingBuffers(const PendingBuffers&) = delete;
  PendingBuffers& operator=(const PendingBuffers&) = delete;
  ~PendingBuffers();

  bool is_empty() const { return count_.load(std::memory_order_relaxed) == 0; }

  /// Each throws InvalidArgument if the operation conflicts with a pending one.
  Claim claim(const Mesh& mesh, const CollectiveCall& call);
  Claim claim(const Mesh& mesh, const P2pCall& message);

  /// Whether a pending send of this mesh's communicator has yet to read from `extent`.
  bool is_being_sent(const Mesh& mesh, Extent extent) const;

 private:
  struct Use {
    std::uintptr_t start;
    std::size_t bytes;
    const Mesh* mesh = nullptr;
    std::uint64_t tag = 0;  // Of a collective.
    bool is_message = false;
    bool writes = false;

    auto operator<=>(const Use&) const = default;
  };

  // How often each use is pending.
  using Counts = std::map<Use, std::size_t>;

  template <class ForEachUse, class Name>
  Claim claim(ForEachUse for_each_use, Name name_call);
  void enter(Entry& entry, const Use& use);
  void release(Entry& entry) noexcept;

  template <class Test>
  const Use* find_overlapping(const Use& use, Test test) const;

  mutable std::mutex mutex_;
  std::atomic<std::size_t> count_ = 0;  // Of claims. It changes only under the lock.

  // By the bit width of the size, so that a search knows how far back an overlapping use can start.
  std::map<int, Counts> uses_;

  // A few entries that are free, with their memory, so that a small call allocates none.
  std::vector<std::unique_ptr<Entry>> spare_;
};

}  // namespace gloo_rocm
