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

#include "gloo_rocm/engine/operation.h"

namespace gloo_rocm {

class Mesh;

/// Thread-safe.
class PendingBuffers : public std::enable_shared_from_this<PendingBuffers> {
 public:
  bool is_empty() const { return count_.load(std::memory_order_relaxed) == 0; }

  /// Each throws InvalidArgument if the operation conflicts with a pending one. Otherwise its
  /// memory counts as pending for as long as the result lives.
  std::shared_ptr<void> claim(const Mesh& mesh, const CollectiveCall& call);
  std::shared_ptr<void> claim(const Mesh& mesh, const Message& message);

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

  std::shared_ptr<void> claim(std::vector<Use> uses, const std::string& name);
  void release(const std::vector<Use>& uses);

  template <class Test>
  const Use* find_overlapping(const Use& use, Test test) const;

  mutable std::mutex mutex_;

  // How often each use is pending, by the bit width of its size. So a search knows how far back a
  // use that overlaps can start.
  std::map<int, std::map<Use, std::size_t>> uses_;
  std::atomic<std::size_t> count_ = 0;
};

}  // namespace gloo_rocm
