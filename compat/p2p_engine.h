// Runs the sends and receives of one context's buffers, by the protocol in p2p_protocol.h.
// It has no thread. The completion callbacks of the communicator's calls take the next steps, so
// transfers go on while nobody waits. The calls have no timeout: in Gloo only a wait has a timeout.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "compat/communicators.h"
#include "compat/matcher.h"
#include "compat/p2p_protocol.h"

namespace gloo::compat {

/// Thread-safe. A call that fails throws IoException, and so does every later call.
class P2pEngine : public std::enable_shared_from_this<P2pEngine> {
 public:
  using Side = BufferState::Direction BufferState::*;

  /// Call it before any send or receive is posted.
  void open(Communicators& communicators);

  // For unbound buffers.
  void send(Region region, int peer, std::uint64_t slot);
  void receive(Region region, std::vector<int> sources, std::uint64_t slot);

  // For bound buffers.
  void write(Region region, int peer, std::uint64_t slot, std::size_t offset);
  void open_window(const Region& region, int peer, std::uint64_t slot);

  /// Consumes a completion and returns its peer, or consumes an abort and returns none.
  std::optional<int> wait(BufferState& buffer, Side side, std::chrono::milliseconds timeout);
  void abort_wait(BufferState& buffer, Side side);

  /// Once this returns, the buffer's memory is not touched. It waits for transfers that have begun,
  /// and fails the context if they outlast `drain_timeout`.
  void withdraw(BufferState& buffer, std::chrono::milliseconds drain_timeout) noexcept;

  /// The same for all buffers. The communicators are not used again.
  void close(std::chrono::milliseconds drain_timeout) noexcept;

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// Runs under the lock when a call has ended, and is told whether the call succeeded.
  using Continuation = std::function<void(bool)>;

  /// A send that waits for its CTS.
  struct PendingSend {
    Region region;  // Has no data if the header has carried the payload.
    std::shared_ptr<std::vector<std::byte>> copy{};  // Of the payload, once its buffer is gone.
  };

  struct Peer {
    std::map<std::int64_t, PendingSend> pending_sends;

    // Payloads are received one at a time, so that a small message does not overtake a large one.
    std::deque<Match> matched;
    bool is_receiving = false;
  };

  template <class Step>
  void run_step(Lock& lock, Step step) noexcept;
  template <class Step>
  void post(Step step);
  void attach_callback(const gloo_rocm::Work& work, const Continuation& continuation) noexcept;
  void track(gloo_rocm::Work work, Continuation continuation);

  void send_rts(MessageHeader header, Region region, int peer);
  void send_header(int peer, const MessageHeader& header, Continuation continuation = {});
  void on_cts(int peer, std::int64_t number);
  void copy_pending_sends(const BufferState& buffer);

  void advance();
  void post_header_receives();
  void on_header(const ReceivedHeader& message);
  void accept(std::optional<Match> match);
  void receive_payloads(int peer);

  void time_out(const BufferState& buffer, Side side, std::chrono::milliseconds timeout);
  void fail(const std::string& cause) noexcept;
  void stop(const std::string& cause) noexcept;

  std::mutex mutex_;
  std::condition_variable has_changed_;
  Communicators* communicators_ = nullptr;
  std::optional<std::string> failure_;

  std::map<int, Peer> peers_;
  Matcher matcher_;
  HeaderReceives header_receives_;
  std::int64_t last_number_ = 0;

  std::vector<std::pair<gloo_rocm::Work, Continuation>> awaiting_callback_;
  std::size_t in_flight_ = 0;  // The pending calls, other than the receives of headers.

  // While a marker is on its way, each RTS is held back, to be matched in the order of the numbers.
  bool awaits_marker_ = false;
  std::vector<ReceivedHeader> held_;
};

}  // namespace gloo::compat
