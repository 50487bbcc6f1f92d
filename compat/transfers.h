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
inline constexpr gloo_rocm::CallOptions kMessageOptions{
    .timeout = kUnlimited, .linger = std::chrono::seconds(1), .may_overlap = true};

/// Gloo's programs count on one peer's transfers ending in order. Synchronous sends and their
/// receives do so by themselves, but a small write may end before a large one. Thread-safe.
class Transfers {
 public:
  enum class Kind : std::uint8_t { receives, sends, writes };

  Transfers(SharedCommunicators& communicators, Kind kind)
      : communicators_(communicators), kind_(kind) {}

  /// `start` takes the communicators, and returns the Work. Only a receive has several `peers`.
  template <class Start>
  void add(std::vector<int> peers, Start start) {
    const std::lock_guard lock(mutex_);
    transfers_.emplace(++count_, Transfer{communicators_.use(start), std::move(peers)});
    if (kind_ != Kind::writes || transfers_.size() == 1) watch(count_);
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

  void watch(std::uint64_t number) { queue_.add(transfers_.at(number).work, number); }
  int consume(std::uint64_t number);
  IoException time_out(std::chrono::milliseconds timeout);

  SharedCommunicators& communicators_;
  const Kind kind_;

  // The ids are the transfers' numbers, and 0 for an abort. Only the oldest write is in the queue.
  gloo_rocm::CompletionQueue queue_;

  std::mutex mutex_;
  std::map<std::uint64_t, Transfer> transfers_;  // By number.
  std::uint64_t count_ = 0;
  bool is_aborted_ = false;
  std::optional<IoException> error_;
};

}  // namespace gloo::compat
