// What one peer writes into this rank's bound receive buffers.
//
// The library has no one-sided writes, so a write is two messages: its place, and then its payload.
// They are received one at a time, so writes land in order, and a write whose buffer does not exist
// yet holds up the later ones, as in Gloo. A thread that waits takes the next step itself, and the
// receive's callback does so while no thread waits.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "compat/communicators.h"

namespace gloo::compat {

struct WritePlace {
  std::int64_t slot = 0;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

/// Thread-safe.
class IncomingWrites : public std::enable_shared_from_this<IncomingWrites> {
 public:
  IncomingWrites(std::shared_ptr<SharedCommunicators> communicators, int peer)
      : communicators_(std::move(communicators)), peer_(peer) {}

  void add_buffer(int slot, std::span<std::byte> memory);

  /// Once this returns, the buffer's memory is not touched.
  void remove_buffer(int slot, std::chrono::milliseconds timeout) noexcept;

  /// Consumes one write that has arrived.
  void wait(int slot, std::chrono::milliseconds timeout);

 private:
  using Lock = std::unique_lock<std::mutex>;

  // What `receive_` is for.
  enum class Stage : std::uint8_t { nothing, place, payload };

  struct Buffer {
    std::span<std::byte> memory;
    std::size_t arrivals = 0;
  };

  void advance() noexcept;
  bool start_next_receive();
  void receive(const gloo_rocm::Buffer& data, Stage stage);

  const std::shared_ptr<SharedCommunicators> communicators_;
  const int peer_;

  std::mutex mutex_;
  std::condition_variable has_changed_;
  std::map<std::int64_t, Buffer> buffers_;  // By slot.
  gloo_rocm::Work receive_;
  Stage stage_ = Stage::nothing;
  WritePlace place_;
  std::optional<IoException> error_;
};

}  // namespace gloo::compat
