// The host's side of enqueued messages. Where the kernels match a message, it only notes the end.
// For any other it posts an ordinary send or receive when the kernel starts, so tags, buffering and
// errors are those of all messages.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "gloo_rocm/p2p/point_to_point.h"
#include "gloo_rocm/stream/message_record.h"

namespace gloo_rocm {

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
  std::uint64_t chunks = 0;  ///< Of all messages so far, so that the counts in a ring only grow.
};

/// For the thread that drives the engine.
class MessageProxy {
 public:
  MessageProxy(const Connections& connections, PointToPoint& p2p);
  MessageProxy(const MessageProxy&) = delete;
  MessageProxy& operator=(const MessageProxy&) = delete;
  ~MessageProxy();

  void add(MessageRecord record);

  /// Returns whether a message has started or ended.
  bool advance();

  /// The first of the uncaptured messages that have not ended; UINT64_MAX if there is none.
  std::uint64_t oldest_serial() const { return serials_.empty() ? UINT64_MAX : *serials_.begin(); }
  bool is_idle() const { return serials_.empty() && runs_.empty(); }
  bool has_graphs() const { return !captured_.empty(); }
  bool has_sends() const { return sends_ > 0; }
  bool has_runs() const { return !runs_.empty(); }

  /// Whether a kernel is going to need the host: of a pending message, or of a graph's replay.
  bool is_needed() const { return to_be_matched_ > 0 || !runs_.empty(); }
  bool is_needed_by_graphs() const { return is_needed_by_graphs_; }

  /// Visits the messages that kernels match, and that may be running.
  template <class Visit>
  void for_each_matched_by_kernels(Visit visit) const {
    for (const MessageRecord& record : captured_) {
      if (record.neighbour) visit(record);
    }
    for (const auto& [stream, records] : waiting_) {
      if (records.front().neighbour) visit(records.front());
    }
  }

  /// The peers of the sends that the host has posted, and that have had no answer for a while.
  std::vector<int> receivers_of_blocked_sends() const;

 private:
  class Run;
  class PinnedStager;

  bool try_to_start(MessageRecord& record);
  bool try_to_pass(MessageRecord& record);
  void retire(const MessageRecord& record);

  const Connections& connections_;
  PointToPoint& p2p_;
  // By stream and lane, within which messages start in order. None is empty.
  std::map<std::pair<std::uint64_t, unsigned>, std::deque<MessageRecord>> waiting_;
  std::deque<MessageRecord> captured_;
  std::list<Run> runs_;
  std::set<std::uint64_t> serials_;
  std::size_t sends_ = 0;          // Among those serials.
  std::size_t to_be_matched_ = 0;  // Among the waiting records.
  bool is_needed_by_graphs_ = false;
  PinnedRings rings_;

  // The streams and tags of cancelled receives, whose messages no later receive may take.
  std::set<std::pair<std::uint64_t, std::uint64_t>> cancelled_;
};

}  // namespace gloo_rocm
