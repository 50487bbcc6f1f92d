#include "gloo_rocm/stream/message_proxy.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <span>
#include <utility>

namespace gloo_rocm {
namespace {

static_assert(kChunkBytes == Links::kLongestPeeked);

// The counts in a ring only grow. Each message starts its counts above those of all earlier ones.
std::uint64_t base_of(QueuedPayload::Ticket ticket) {
  return ticket << 24;
}

// That leaves room for this many chunks, so a longer message takes several tickets.
QueuedPayload::Ticket take_ticket(QueuedPayload::Ticket& last, std::size_t bytes) {
  const QueuedPayload::Ticket ticket = last + 1;
  last = ticket + (divide_up(bytes, kChunkBytes) >> 24);
  return ticket;
}

}  // namespace

// One run of a message's kernel.
class MessageProxy::Run final : public QueuedPayload {
 public:
  Run(MessageProxy& proxy, MessageRecord record) : proxy_(proxy), record_(std::move(record)) {
    call_.timeout = record_.timeout;
    call_.is_send = record_.is_send;
    call_.peer = record_.peer;
    call_.tag = record_.tag;
    call_.extent = record_.extent;
    call_.type = record_.type;
    if (record_.extent.bytes > 0) call_.queued = this;
  }

  const MessageRecord& record() const { return record_; }
  P2pCall& call() { return call_; }

  void route(const MessageRoute& route) {
    is_routed_ = true;
    record_.mailbox->route = route;
    std::atomic_ref(record_.mailbox->routed).store(record_.runs, std::memory_order_release);
  }

  // A replay may have started, and even ended, since.
  bool has_kernel_ended() const {
    return std::ranges::all_of(
        std::span(record_.mailbox->ended, record_.channels), [this](std::uint32_t& ended) {
          return !precedes(std::atomic_ref(ended).load(std::memory_order_acquire), record_.runs);
        });
  }

  // The kernel of an empty or a cancelled message only waits to be told that.
  bool advance() {
    if (call_.is_done && !is_routed_) route({});
    return call_.is_done && has_kernel_ended();
  }

  bool can_go_directly(int peer) const override {
    const Neighbourhood* near = proxy_.near_;
    return near != nullptr && near->number_of(peer).value_or(near->self) != near->self;
  }

  Ticket receive_directly(int peer) override {
    const unsigned sender = *proxy_.near_->number_of(peer);
    if (std::exchange(proxy_.is_receiving_directly_[sender], true)) return 0;
    const Ticket ticket = take_ticket(proxy_.last_ticket_, record_.extent.bytes);
    route_between(sender, proxy_.near_->self, ticket);
    return ticket;
  }

  void send_directly(Ticket ticket) override {
    route_between(proxy_.near_->self, *proxy_.near_->number_of(record_.peer), ticket);
  }

  std::unique_ptr<ChunkStager> make_stager() override;

 private:
  void route_between(unsigned sender, unsigned receiver, Ticket ticket) {
    const Neighbourhood& near = *proxy_.near_;
    const auto header_of = [&near](unsigned owner) {
      return reinterpret_cast<WindowHeader*>(near.windows[owner].for_kernels.window);
    };
    const std::size_t slots = kMessageRingsBytes / (near.ranks.size() - 1) / kChunkBytes;
    std::byte* ring = reinterpret_cast<std::byte*>(header_of(receiver) + 1) +
                      index_in_window(sender, receiver) * slots * kChunkBytes;
    ChunkCounts* written = header_of(receiver)->written + sender;
    ChunkCounts* read = header_of(sender)->read + receiver;
    direct_sender_ = sender;
    route({ring, record_.is_send ? written : read, record_.is_send ? read : written,
           base_of(ticket), slots});
  }

  MessageProxy& proxy_;
  const MessageRecord record_;
  P2pCall call_;
  bool is_routed_ = false;
  std::optional<unsigned> direct_sender_;
};

class MessageProxy::DirectStager final : public ChunkStager {
 public:
  DirectStager(const Run& run, bool& is_receiving) : run_(run), is_receiving_(is_receiving) {}
  DirectStager(const DirectStager&) = delete;
  DirectStager& operator=(const DirectStager&) = delete;
  ~DirectStager() override { is_receiving_ = false; }

  bool is_on_device() const override { return true; }
  bool is_ready() override { return run_.has_kernel_ended(); }
  Extent chunk() const override { return {}; }
  bool next() override { return false; }

 private:
  const Run& run_;
  bool& is_receiving_;
};

class MessageProxy::PinnedStager final : public ChunkStager {
 public:
  PinnedStager(MessageProxy& proxy, Run& run) : proxy_(proxy), run_(run) {}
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

  bool next() override {
    ++index_;
    for (ChunkCount& count : ring_->host.by_channel)
      std::atomic_ref(count.chunks).store(base_ + index_, std::memory_order_release);
    return !is_at_end();
  }

 private:
  bool is_at_end() const { return index_ * kChunkBytes >= record_.extent.bytes; }

  bool try_to_lease() {
    const std::span all(proxy_.rings_.is_leased);
    const auto own =
        all.subspan(record_.is_send ? 0 : PinnedRings::kEachWay, PinnedRings::kEachWay);
    const auto free = std::ranges::find(own, false);
    if (free == own.end()) return false;
    lease_ = &(*free = true);
    ring_ = reinterpret_cast<PinnedRings::Ring*>(record_.rings) + (lease_ - all.data());
    base_ = base_of(take_ticket(proxy_.last_ticket_, record_.extent.bytes));
    run_.route({ring_->chunks.data(), &ring_->kernel, &ring_->host, base_, PinnedRings::kSlots});
    return true;
  }

  bool has_kernel_moved(std::size_t chunks) const {
    return std::ranges::all_of(
        std::span(ring_->kernel.by_channel, record_.channels), [&](ChunkCount& count) {
          return std::atomic_ref(count.chunks).load(std::memory_order_acquire) >= base_ + chunks;
        });
  }

  MessageProxy& proxy_;
  Run& run_;
  const MessageRecord& record_ = run_.record();
  bool* lease_ = nullptr;
  PinnedRings::Ring* ring_ = nullptr;
  std::uint64_t base_ = 0;
  std::size_t index_ = 0;
};

// For a send, `direct_sender_` is this rank, whose flag means nothing.
std::unique_ptr<ChunkStager> MessageProxy::Run::make_stager() {
  if (!direct_sender_) return std::make_unique<PinnedStager>(proxy_, *this);
  return std::make_unique<DirectStager>(*this, proxy_.is_receiving_directly_[*direct_sender_]);
}

MessageProxy::MessageProxy(PointToPoint& p2p) : p2p_(p2p) {}
MessageProxy::~MessageProxy() = default;

void MessageProxy::add(MessageRecord record) {
  if (record.stream.capture) return captured_.push_back(std::move(record));
  serials_.insert(record.serial);
  if (record.is_send) ++sends_;
  waiting_[record.stream.identity].push_back(std::move(record));
}

bool MessageProxy::try_to_start(MessageRecord& record) {
  if (std::atomic_ref(record.mailbox->started).load(std::memory_order_acquire) == record.runs)
    return false;
  ++record.runs;
  p2p_.add(runs_.emplace_back(*this, record).call());
  return true;
}

// A kernel ends only after its message has been posted, so a stream's messages keep their order.
bool MessageProxy::advance(const Neighbourhood* neighbourhood) {
  near_ = neighbourhood;
  bool has_moved = runs_.remove_if([this](Run& run) {
    if (!run.advance()) return false;
    if (serials_.erase(run.record().serial) > 0 && run.record().is_send) --sends_;
    return true;
  }) > 0;
  for (MessageRecord& record : captured_) has_moved |= try_to_start(record);
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    std::deque<MessageRecord>& records = next->second;
    for (; !records.empty() && try_to_start(records.front()); records.pop_front()) has_moved = true;
    next = records.empty() ? waiting_.erase(next) : std::next(next);
  }
  return has_moved;
}

}  // namespace gloo_rocm
