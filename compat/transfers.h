// The sends, or the receives, of one buffer, from their start until a wait has consumed them.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compat/communicators.h"
#include "gloo/compat/deadline.h"
#include "gloo_rocm/completion_queue.h"

namespace gloo::compat {

// In Gloo only a wait has a timeout, and a program may post calls that share memory.
inline constexpr gloo_rocm::CallOptions kReceiveOptions{.timeout = kUnlimited, .may_overlap = true};
inline constexpr gloo_rocm::CallOptions kSendOptions{
    .timeout = kUnlimited, .linger = std::chrono::seconds(1), .may_overlap = true};

/// Thread-safe.
class Transfers {
 public:
  Transfers(SharedCommunicators& communicators, bool are_sends)
      : communicators_(communicators), are_sends_(are_sends) {}

  /// `start` takes the communicators, and returns the Work. Only a receive has several `peers`.
  template <class Start>
  void add(std::vector<int> peers, std::uint64_t slot, Start start) {
    const std::lock_guard lock(mutex_);
    insert(slot, {communicators_.use(start), std::move(peers)});
  }

  /// Consumes a completion and returns its peer, or consumes an abort and returns none.
  std::optional<int> wait(std::chrono::milliseconds timeout);
  void abort_wait();

  /// Once this returns, the buffer's memory is not touched.
  void release_buffer(std::chrono::milliseconds timeout) noexcept;

 private:
  struct Transfer {
    gloo_rocm::Work work;
    std::vector<int> peers;
  };

  using Key = std::pair<std::uint64_t, int>;  // The slot, and the peer or kAnyRank.
  using Table = std::multimap<Key, Transfer>;

  void insert(std::uint64_t slot, Transfer transfer);
  void watch(Table::iterator transfer);
  int consume(const Key& key);
  IoException time_out(std::chrono::milliseconds timeout);

  SharedCommunicators& communicators_;
  const bool are_sends_;

  // A small message may end before a large one that was sent earlier, but Gloo's programs count on
  // the order. So only the first transfer of each key is in the queue, with its key as the id.
  gloo_rocm::CompletionQueue queue_;

  std::mutex mutex_;
  Table transfers_;
  bool is_aborted_ = false;
  std::optional<IoException> error_;
};

}  // namespace gloo::compat
