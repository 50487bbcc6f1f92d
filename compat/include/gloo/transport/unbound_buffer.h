// Memory that sends to, and receives from, any other rank of a context.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "gloo/common/error.h"
#include "gloo/compat/chrono.h"
#include "gloo/transport/remote_key.h"

namespace gloo {
namespace transport {

/// Stands for the context's timeout.
constexpr std::chrono::milliseconds kUnsetTimeout{-1};

/// Thread-safe, and may outlive its context. Once it is destroyed its memory is left alone: sends
/// that are pending go on from a copy, and receives that have no message yet are withdrawn.
class UnboundBuffer {
 public:
  /// The rest of the buffer.
  static constexpr std::size_t kUnspecifiedByteCount = std::numeric_limits<std::size_t>::max();

  UnboundBuffer(void* data, std::size_t bytes) : ptr(data), size(bytes) {}
  UnboundBuffer(const UnboundBuffer&) = delete;
  UnboundBuffer& operator=(const UnboundBuffer&) = delete;
  virtual ~UnboundBuffer() = default;

  void* const ptr;
  const std::size_t size;

  // These return at once. Messages with one peer and slot match in the order of their posting.

  /// Completes only once its receive has been posted.
  virtual void send(int dstRank, std::uint64_t slot, std::size_t offset = 0,
                    std::size_t nbytes = kUnspecifiedByteCount) = 0;

  /// Accepts a shorter message. A longer one fails the context.
  virtual void recv(int srcRank, std::uint64_t slot, std::size_t offset = 0,
                    std::size_t nbytes = kUnspecifiedByteCount) = 0;

  /// Takes the earliest message from any of these ranks.
  virtual void recv(std::vector<int> srcRanks, std::uint64_t slot, std::size_t offset = 0,
                    std::size_t nbytes = kUnspecifiedByteCount) = 0;

  /// Each consumes one completion and gives its peer, or returns false if it is aborted. A timeout
  /// fails the context, and throws IoException.
  virtual bool waitSend(int* rank, std::chrono::milliseconds timeout) = 0;
  virtual bool waitRecv(int* rank, std::chrono::milliseconds timeout) = 0;

  bool waitSend(int* rank = nullptr) { return waitSend(rank, kUnsetTimeout); }
  bool waitRecv(int* rank = nullptr) { return waitRecv(rank, kUnsetTimeout); }
  bool waitSend(std::chrono::milliseconds timeout) { return waitSend(nullptr, timeout); }
  bool waitRecv(std::chrono::milliseconds timeout) { return waitRecv(nullptr, timeout); }

  template <class Clock, class Duration>
  bool waitSend(std::chrono::time_point<Clock, Duration> deadline) {
    return waitSend(time_until(deadline));
  }

  template <class Clock, class Duration>
  bool waitRecv(std::chrono::time_point<Clock, Duration> deadline) {
    return waitRecv(time_until(deadline));
  }

  /// Makes the present wait return false, or else the next. No transfer is cancelled.
  virtual void abortWaitSend() = 0;
  virtual void abortWaitRecv() = 0;

  // Only Gloo's ibverbs transport has one-sided access. Here, as over its TCP, these throw.

  std::unique_ptr<RemoteKey> getRemoteKey() const { compat::refuse_remote_access(); }

  void put(const RemoteKey& /*key*/, std::uint64_t /*slot*/, std::size_t /*offset*/,
           std::size_t /*roffset*/, std::size_t /*nbytes*/) {
    compat::refuse_remote_access();
  }

  void get(const RemoteKey& /*key*/, std::uint64_t /*slot*/, std::size_t /*offset*/,
           std::size_t /*roffset*/, std::size_t /*nbytes*/) {
    compat::refuse_remote_access();
  }

 private:
  // Never negative, so never kUnsetTimeout.
  template <class Clock, class Duration>
  static std::chrono::milliseconds time_until(std::chrono::time_point<Clock, Duration> deadline) {
    using std::chrono::duration_cast;
    using std::chrono::milliseconds;
    return std::max(duration_cast<milliseconds>(deadline.time_since_epoch()) -
                        duration_cast<milliseconds>(Clock::now().time_since_epoch()),
                    milliseconds::zero());
  }
};

}  // namespace transport
}  // namespace gloo
