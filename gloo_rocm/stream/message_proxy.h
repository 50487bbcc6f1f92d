// The host's side of enqueued messages. When a message's kernel starts, it posts an ordinary send
// or receive, so tags, buffering and errors are those of all messages. Only the payload's way
// differs.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <set>

#include "gloo_rocm/p2p/point_to_point.h"
#include "gloo_rocm/stream/neighbourhood.h"

namespace gloo_rocm {

struct MessageRecord {
  std::uint64_t serial;
  StreamState stream;
  bool is_send;
  int peer;
  std::uint64_t tag;
  Extent extent;
  DataType type;
  std::chrono::milliseconds timeout;
  std::uint32_t channels;
  std::shared_ptr<Mailbox> mailbox;
  std::byte* rings;  ///< PinnedRings::kBytes of pinned memory, the same for all messages.
  std::uint32_t runs = 0;
};

/// The rings between the host and the kernels. Sends and receives have rings of their own, so a
/// receive that waits for a ring waits only for data that is on its way.
struct PinnedRings {
  static constexpr unsigned kSlots = 8;
  static constexpr unsigned kEachWay = 3;

  struct Ring {
    ChunkCounts kernel;
    ChunkCounts host;
    std::array<std::byte, kSlots * kChunkBytes> chunks;
  };
  static constexpr std::size_t kBytes = sizeof(Ring) * 2 * kEachWay;

  std::array<bool, std::size_t{2} * kEachWay> is_leased{};
};

/// For the thread that drives the engine.
class MessageProxy {
 public:
  explicit MessageProxy(PointToPoint& p2p);
  MessageProxy(const MessageProxy&) = delete;
  MessageProxy& operator=(const MessageProxy&) = delete;
  ~MessageProxy();

  void add(MessageRecord record);

  /// Returns whether a message has started or ended. `neighbourhood` is null before the set-up.
  bool advance(const Neighbourhood* neighbourhood);

  /// The first of the uncaptured messages that have not ended; UINT64_MAX if there is none.
  std::uint64_t oldest_serial() const { return serials_.empty() ? UINT64_MAX : *serials_.begin(); }
  bool is_idle() const { return serials_.empty() && runs_.empty(); }
  bool has_graphs() const { return !captured_.empty(); }
  bool has_sends() const { return sends_ > 0; }
  bool has_runs() const { return !runs_.empty(); }

 private:
  class Run;
  class PinnedStager;
  class DirectStager;

  bool try_to_start(MessageRecord& record);

  PointToPoint& p2p_;
  const Neighbourhood* near_ = nullptr;
  std::map<std::uint64_t, std::deque<MessageRecord>> waiting_;  // By stream.
  std::deque<MessageRecord> captured_;
  std::list<Run> runs_;
  std::set<std::uint64_t> serials_;
  std::size_t sends_ = 0;  // Among those serials.

  PinnedRings rings_;
  std::array<bool, kMaxNeighbours> is_receiving_directly_{};
  QueuedPayload::Ticket last_ticket_ = 0;
};

}  // namespace gloo_rocm
