#include "gloo_rocm/stream/message_proxy.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <span>
#include <utility>

namespace gloo_rocm {
namespace {

static_assert(kChunkBytes == Links::kLongestPeeked);

// A receiver that is ready answers a send sooner than this.
constexpr std::chrono::milliseconds kLongestAnswer{2};

}  // namespace

// One run of a message's kernel, which the host matches.
class MessageProxy::Run final : public QueuedPayload {
 public:
  Run(PinnedRings& rings, MessageRecord record) : rings_(rings), record_(std::move(record)) {
    if (record_.extent.bytes > 0) call_.queued = this;
  }

  const MessageRecord& record() const { return record_; }
  P2pCall& call() { return call_; }

  void route(const MessageRoute& route) {
    is_routed_ = true;
    record_.mailbox->route = route;
    std::atomic_ref(record_.mailbox->routed).store(record_.runs, std::memory_order_release);
  }

  bool is_blocked() const { return !is_routed_ && Clock::now() - start_ > kLongestAnswer; }

  // The kernel of an empty or a cancelled message only waits to be told that.
  bool advance() {
    if (call_.is_done && !is_routed_) route({});
    return call_.is_done && has_kernel_ended();
  }

  std::unique_ptr<ChunkStager> make_stager() override;

 private:
  // A replay may have started, and even ended, since.
  bool has_kernel_ended() const {
    return std::ranges::all_of(
        std::span(record_.mailbox->ended, record_.channels),
        [this](std::uint32_t& ended) { return !precedes(read_shared(ended), record_.runs); });
  }

  PinnedRings& rings_;
  const MessageRecord record_;
  const Clock::time_point start_ = Clock::now();
  P2pCall call_ = record_.as_call();
  bool is_routed_ = false;
};

class MessageProxy::PinnedStager final : public ChunkStager {
 public:
  PinnedStager(PinnedRings& rings, Run& run) : rings_(rings), run_(run) {}
  PinnedStager(const PinnedStager&) = delete;
  PinnedStager& operator=(const PinnedStager&) = delete;
  ~PinnedStager() override {
    if (lease_ != nullptr) *lease_ = false;
  }

  bool is_on_device() const override { return true; }

  bool is_ready() override {
    if (lease_ == nullptr && !try_to_lease()) return false;
    if (record_.is_send) return has_kernel_moved(index_ + 1);
    if (is_at_end()) return has_kernel_moved(index_);
    return index_ < PinnedRings::kSlots || has_kernel_moved(index_ + 1 - PinnedRings::kSlots);
  }

  Extent chunk() const override {
    return {&ring_->chunks[index_ % PinnedRings::kSlots * kChunkBytes],
            std::min(record_.extent.bytes - index_ * kChunkBytes, kChunkBytes)};
  }

  const StagingRing* ring() const override { return record_.rings; }

  bool next() override {
    ++index_;
    for (ChunkCount& count : ring_->host.by_channel)
      std::atomic_ref(count.chunks).store(base_ + index_, std::memory_order_release);
    return !is_at_end();
  }

 private:
  bool is_at_end() const { return index_ * kChunkBytes >= record_.extent.bytes; }

  bool try_to_lease() {
    const std::span all(rings_.is_leased);
    const auto own =
        all.subspan(record_.is_send ? 0 : PinnedRings::kEachWay, PinnedRings::kEachWay);
    const auto free = std::ranges::find(own, false);
    if (free == own.end()) return false;
    lease_ = &(*free = true);
    ring_ = reinterpret_cast<PinnedRings::Ring*>(record_.rings->data) + (lease_ - all.data());
    base_ = rings_.chunks;
    rings_.chunks += divide_up(record_.extent.bytes, kChunkBytes);
    run_.route({ring_->chunks.data(), &ring_->kernel, &ring_->host, base_, PinnedRings::kSlots,
                /*slot=*/0});
    return true;
  }

  bool has_kernel_moved(std::size_t chunks) const {
    return std::ranges::all_of(
        std::span(ring_->kernel.by_channel, record_.channels),
        [&](ChunkCount& count) { return read_shared(count.chunks) >= base_ + chunks; });
  }

  PinnedRings& rings_;
  Run& run_;
  const MessageRecord& record_ = run_.record();
  bool* lease_ = nullptr;
  PinnedRings::Ring* ring_ = nullptr;
  std::uint64_t base_ = 0;
  std::size_t index_ = 0;
};

std::unique_ptr<ChunkStager> MessageProxy::Run::make_stager() {
  return std::make_unique<PinnedStager>(rings_, *this);
}

MessageProxy::MessageProxy(const Connections& connections, PointToPoint& p2p)
    : connections_(connections), p2p_(p2p) {}
MessageProxy::~MessageProxy() = default;

void MessageProxy::add(MessageRecord record) {
  if (record.stream.capture) {
    is_needed_by_graphs_ |= !record.neighbour;
    return captured_.push_back(std::move(record));
  }
  serials_.insert(record.serial);
  if (record.is_send) ++sends_;
  if (!record.neighbour) ++to_be_matched_;
  waiting_[{record.stream.identity, record.lane}].push_back(std::move(record));
}

void MessageProxy::retire(const MessageRecord& record) {
  if (serials_.erase(record.serial) > 0 && record.is_send) --sends_;
}

bool MessageProxy::try_to_start(MessageRecord& record) {
  if (read_shared(record.mailbox->started) == record.runs) return false;
  ++record.runs;
  P2pCall& call = runs_.emplace_back(rings_, record).call();
  if (!record.is_send && cancelled_.contains({record.stream.identity, record.tag})) {
    call.finish();
  } else {
    p2p_.add(call);
  }
  return true;
}

// Returns true once a Run has taken the record over, or its kernel has ended without the host.
bool MessageProxy::try_to_pass(MessageRecord& record) {
  if (try_to_start(record)) {
    if (!record.neighbour) --to_be_matched_;
    return true;
  }
  if (read_shared(record.mailbox->last_ended) == 0) return false;
  if (record.began) record_message(connections_, record.as_call(), *record.began, nullptr);
  retire(record);
  return true;
}

// A kernel ends only after its message has been posted, so a stream's messages keep their order.
bool MessageProxy::advance() {
  bool has_moved = runs_.remove_if([this](Run& run) {
    if (run.call().error) cancelled_.emplace(run.record().stream.identity, run.record().tag);
    if (!run.advance()) return false;
    retire(run.record());
    return true;
  }) > 0;
  for (MessageRecord& record : captured_) {
    const std::uint64_t ended = read_shared(record.mailbox->last_ended);
    has_moved |= std::exchange(record.last_ended, ended) != ended;
    has_moved |= try_to_start(record);
  }
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    std::deque<MessageRecord>& records = next->second;
    for (; !records.empty() && try_to_pass(records.front()); records.pop_front()) has_moved = true;
    next = records.empty() ? waiting_.erase(next) : std::next(next);
  }
  return has_moved;
}

std::vector<int> MessageProxy::receivers_of_blocked_sends() const {
  std::vector<int> peers;
  for (const Run& run : runs_) {
    if (run.record().is_send && run.is_blocked()) peers.push_back(run.record().peer);
  }
  return peers;
}

}  // namespace gloo_rocm
