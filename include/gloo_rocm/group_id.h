// Starts a group with no store and no launcher, from an ID that the program hands around:
//
//     GroupId id = GroupId::create();      // in any one process, which sends id.bytes() to all
//     Communicator comm = PendingCommunicator(id, {.rank = rank, .size = size}).take();
#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "gloo_rocm/communicator.h"
#include "gloo_rocm/export.h"

namespace gloo_rocm {

/// The addresses of the process that has created it, and a random key. Whoever has the ID can join
/// the group. It serves one start, and its creator must live until that start has ended.
class GLOO_ROCM_API GroupId {
 public:
  using Bytes = std::array<std::byte, 128>;

  /// The calling process need not be a rank. It listens as `options.interfaces`, `options.ports`
  /// and `options.advertise` say.
  static GroupId create(const Options& options = {});

  /// The bytes are checked by the start that uses them.
  explicit GroupId(const Bytes& bytes) noexcept : bytes_(bytes) {}

  const Bytes& bytes() const noexcept { return bytes_; }

  /// In the process that has created it: gives up an ID that no start is going to use. If that
  /// process is no rank, this also frees its port after the start. Elsewhere it does nothing.
  void discard() const;

 private:
  Bytes bytes_;
};

/// A start that runs on a thread of its own, so one thread can start many ranks. All of it is
/// thread-safe, short of destroying it.
class GLOO_ROCM_API PendingCommunicator {
 public:
  /// Returns at once, and leaves all errors to take(). `options.store` and `options.job` are not
  /// used.
  PendingCommunicator(const GroupId& id, const Options& options);
  PendingCommunicator(const PendingCommunicator&) = delete;
  PendingCommunicator& operator=(const PendingCommunicator&) = delete;

  /// Cancels the start, and waits for its thread.
  ~PendingCommunicator();

  /// Waits until the start has ended, with or without an error. False if the time runs out first.
  bool wait_for(std::chrono::milliseconds timeout) const;

  /// Waits until the start has ended, and throws its error or hands over its communicator, once.
  Communicator take();

  /// Makes a start that has not ended fail with an AbortError, within a few seconds. The ranks that
  /// this rank has met fail too.
  void cancel();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gloo_rocm
