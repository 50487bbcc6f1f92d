// What the engine needs from a transport: ordered messages between ranks, without ever blocking.
//
// In a collective both ends know each message's size and label beforehand, so there is no handshake
// and no matching. A link only checks that what arrives is what was expected.
#pragma once

#include <poll.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gloo_rocm/error.h"
#include "support/deadline.h"
#include "transport/staging_ring.h"

namespace gloo_rocm {

/// Says which call a message belongs to. Only the engine knows what is inside.
using Label = std::array<std::uint64_t, 3>;

enum class Progress : std::uint8_t { none, some, done };

/// The header that precedes each payload on a link.
struct Envelope {
  Label label;
  std::uint64_t size;
};

struct Outgoing {
  const std::byte* data = nullptr;
  std::size_t size = 0;
  const StagingRing* ring = nullptr;  ///< The ring in which `data` lies, if any.

  /// The rank will not exit before flush() is true, or before a later send to the same peer, which
  /// does not set this, is done.
  bool is_flushed_later = false;

  std::size_t position = 0;  ///< How far the link has got. Only the link uses it.
};

struct Incoming {
  std::byte* data = nullptr;
  std::size_t size = 0;
  bool may_borrow = false;
  const StagingRing* ring = nullptr;  ///< The ring in which `data` lies, if any.
  std::size_t position = 0;           ///< How far the link has got. Only the link uses it.

  /// Zero copy: with `may_borrow`, the link may point `loan` at its own buffer instead of writing
  /// to `data`. The loan is valid until Links::end_loan().
  const std::byte* loan = nullptr;
};

inline constexpr const char* kPeerIsGone = "has died or left the group";

/// The link to `peer` is broken. The message continues a sentence that starts with the peer.
class LinkError : public Error {
 public:
  LinkError(int peer_rank, const std::string& cause) : Error(cause), peer(peer_rank) {}

  /// The peer has closed its end.
  explicit LinkError(int peer_rank) : Error(kPeerIsGone), peer(peer_rank), is_closed(true) {}

  int peer;
  bool is_closed = false;
  bool is_refused = false;  ///< The link was never made, and the peer may be gone.
};

/// `peer` sent a message whose label is not that of the call which this rank is in.
class WrongLabel : public Error {
 public:
  WrongLabel(int peer_rank, const Label& found)
      : Error("a message of another call"), peer(peer_rank), label(found) {}
  int peer;
  Label label;
};

/// One rank's links over one transport. Call send() or receive() again with the same message until
/// it returns Progress::done, and only then with the next message for that peer.
class Links {
 public:
  Links() = default;
  Links(const Links&) = delete;
  Links& operator=(const Links&) = delete;
  virtual ~Links() = default;

  /// Whether send() takes several peers at once.
  virtual bool multicasts() const { return false; }

  /// After Progress::done, the data may be overwritten. This rank may then exit, too, unless the
  /// message is flushed later.
  virtual Progress send(std::span<const int> peers, const Label& label, Outgoing& message) = 0;

  /// Called until it returns true: this rank may then exit. Meanwhile it counts as an unfinished
  /// send to unflushed_peers().
  virtual bool flush() { return true; }
  virtual std::span<const int> unflushed_peers() const { return {}; }

  virtual Progress receive(int peer, const Label& label, Incoming& message) = 0;

  /// The envelope of the next message, if it has arrived and receive() has not begun on it. Only
  /// for links whose messages have at most kLongestPeeked bytes.
  virtual std::optional<Envelope> peek(int peer) = 0;
  static constexpr std::size_t kLongestPeeked = 255 << 10;

  /// Whether an unfinished send may be given up, because the link has taken nothing of it.
  virtual bool can_take_back(const Outgoing& /*message*/) const { return false; }

  /// Whether data from the peer destroys what this rank has sent, if this rank has exited without
  /// reading that data. The peer must then not send on this link unless it is certain to be read.
  virtual bool is_reset_by_unread_data() const { return false; }

  /// For a link on which this rank only receives: call it right after a reply on another link. The
  /// link then acknowledges what has arrived, so that this does not delay the next reply.
  virtual void acknowledge(int /*peer*/) {}

  /// Ends the loan of the last message from `peer`. The engine keeps loans until a round of its
  /// plan is over, so a rank must not send more than kMostLentPerRound in a round that lends.
  virtual void end_loan(int /*peer*/) {}
  static constexpr std::size_t kMostLentPerRound = 768 << 10;

  /// Whether that limit does not apply, because the link copies what it cannot afford to lend.
  virtual bool limits_own_loans() const { return false; }

  /// After a failure: no unfinished message will be tried again.
  virtual void abandon() noexcept {}

  /// Wakes the sleeping peers for which data or buffer space has appeared since the last call. This
  /// costs a memory fence, so the engine chooses when to call it.
  virtual void wake_peers() {}

  /// To sleep: watch every unfinished message, try them all once more, poll `events`, and then call
  /// unwatch() with the polled `events`.
  virtual void watch_send(std::span<const int> peers, std::vector<pollfd>& events) = 0;
  virtual void watch_receive(int peer, std::vector<pollfd>& events) = 0;
  virtual void unwatch(std::span<const pollfd> /*events*/) {}

  /// The peers that an unfinished send to `peers` is waiting for.
  virtual std::vector<int> awaited_readers(std::span<const int> peers) {
    return {peers.begin(), peers.end()};
  }
};

}  // namespace gloo_rocm
