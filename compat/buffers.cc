// Gloo's two kinds of buffer, and the pairs that make the bound kind, as sends and receives.

#include <algorithm>
#include <span>
#include <utility>

#include "compat/incoming_writes.h"
#include "compat/transfers.h"
#include "compat/transport_context.h"

namespace gloo::compat {
namespace {

std::span<std::byte> part_of(void* data, std::size_t size, std::size_t offset, std::size_t bytes) {
  GLOO_ENFORCE_LE(offset, size, "The offset is beyond the buffer.");
  if (bytes == transport::UnboundBuffer::kUnspecifiedByteCount) bytes = size - offset;
  GLOO_ENFORCE_LE(bytes, size - offset, "The message ends beyond the buffer.");
  if (bytes == 0) return {};
  GLOO_ENFORCE(data != nullptr, "The buffer is null.");
  return {static_cast<std::byte*>(data) + offset, bytes};
}

class UnboundBuffer final : public transport::UnboundBuffer {
 public:
  UnboundBuffer(std::shared_ptr<TransportContext> context, void* data, std::size_t bytes)
      : transport::UnboundBuffer(data, bytes), context_(std::move(context)) {}
  UnboundBuffer(const UnboundBuffer&) = delete;
  UnboundBuffer& operator=(const UnboundBuffer&) = delete;

  ~UnboundBuffer() override {
    receives_.release_buffer(context_->drain_timeout());
    sends_.release_buffer(context_->drain_timeout());
  }

  void send(int peer, std::uint64_t slot, std::size_t offset, std::size_t bytes) override {
    check_peer(peer);
    const std::span data = part_of(ptr, size, offset, bytes);
    gloo_rocm::CallOptions options = kMessageOptions;
    options.is_synchronous = true;
    context_->await_communicators();
    sends_.add({peer}, [&](Communicators& both) {
      return both.unbound.async().send(data, peer, slot, options);
    });
  }

  void recv(int peer, std::uint64_t slot, std::size_t offset, std::size_t bytes) override {
    check_peer(peer);
    recv(std::vector{peer}, slot, offset, bytes);
  }

  // PyTorch's list has duplicates, and this rank.
  void recv(std::vector<int> peers, std::uint64_t slot, std::size_t offset,
            std::size_t bytes) override {
    std::erase(peers, context_->rank);
    std::ranges::sort(peers);
    peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
    GLOO_ENFORCE(!peers.empty(), "There is no other rank to receive from.");
    for (const int peer : peers) check_peer(peer);
    const std::span data = part_of(ptr, size, offset, bytes);
    gloo_rocm::CallOptions options = kMessageOptions;
    options.accepts_shorter = true;
    options.senders = peers;
    context_->await_communicators();
    receives_.add(peers, [&](Communicators& both) {
      return both.unbound.async().recv(data, gloo_rocm::kAnyRank, slot, options);
    });
  }

  bool waitSend(int* rank, std::chrono::milliseconds timeout) override {
    return wait(sends_, rank, timeout);
  }

  bool waitRecv(int* rank, std::chrono::milliseconds timeout) override {
    return wait(receives_, rank, timeout);
  }

  void abortWaitSend() override { sends_.abort_wait(); }
  void abortWaitRecv() override { receives_.abort_wait(); }

 private:
  void check_peer(int peer) const {
    GLOO_ENFORCE(context_->getPair(peer) != nullptr, "Rank ", peer, " cannot be its own peer.");
  }

  bool wait(Transfers& transfers, int* rank, std::chrono::milliseconds timeout) const {
    const std::optional<int> peer =
        transfers.wait(timeout == transport::kUnsetTimeout ? context_->getTimeout() : timeout);
    if (peer && rank != nullptr) *rank = *peer;
    return peer.has_value();
  }

  const std::shared_ptr<TransportContext> context_;
  Transfers sends_{*context_->communicators(), Transfers::Kind::sends};
  Transfers receives_{*context_->communicators(), Transfers::Kind::receives};
};

class Pair final : public transport::Pair {
 public:
  Pair(TransportContext& owner, int rank) : context(owner), peer(rank) {}

  std::unique_ptr<transport::Buffer> createSendBuffer(int slot, void* ptr,
                                                      std::size_t size) override;
  std::unique_ptr<transport::Buffer> createRecvBuffer(int slot, void* ptr,
                                                      std::size_t size) override;
  void close() override { context.close(); }

  /// The sender's side of IncomingWrites. Returns the send of the payload.
  gloo_rocm::Work write(gloo_rocm::Communicator& comm, const WritePlace& place,
                        std::span<const std::byte> payload) {
    const std::lock_guard lock(write_mutex_);
    const gloo_rocm::Work first =
        comm.async().send(std::as_bytes(std::span(&place, 1)), peer, 0, kMessageOptions);
    context.communicators()->release_buffer(first, context.drain_timeout());
    return comm.async().send(payload, peer, 0, kMessageOptions);
  }

  TransportContext& context;
  const int peer;
  const std::shared_ptr<IncomingWrites> incoming =
      std::make_shared<IncomingWrites>(context.communicators(), peer);

 private:
  std::mutex write_mutex_;
};

class BoundBuffer final : public transport::Buffer {
 public:
  BoundBuffer(Pair& pair, int slot, void* data, std::size_t bytes, bool receives)
      : Buffer(slot, data, bytes), pair_(pair), receives_(receives) {
    if (!receives) return;
    context_->await_communicators();
    pair.incoming->add_buffer(slot, part_of(data, bytes, 0, bytes));
  }
  BoundBuffer(const BoundBuffer&) = delete;
  BoundBuffer& operator=(const BoundBuffer&) = delete;

  ~BoundBuffer() override {
    if (receives_) pair_.incoming->remove_buffer(slot_, context_->drain_timeout());
    sends_.release_buffer(context_->drain_timeout());
  }

  void send(std::size_t offset, std::size_t length, std::size_t remote_offset) override {
    const std::span data = part_of(ptr_, size_, offset, length);
    context_->await_communicators();
    sends_.add({pair_.peer}, [&](Communicators& both) {
      return pair_.write(both.main, {slot_, remote_offset, data.size()}, data);
    });
  }

  void waitSend() override { sends_.wait(timeout()); }

  void waitRecv() override {
    GLOO_ENFORCE(receives_, "A send buffer receives nothing.");
    pair_.incoming->wait(slot_, timeout());
  }

 private:
  std::chrono::milliseconds timeout() const { return unlimited_if_zero(context_->getTimeout()); }

  Pair& pair_;
  const bool receives_;
  const std::shared_ptr<TransportContext> context_ = pair_.context.shared_from_this();
  Transfers sends_{*context_->communicators(), Transfers::Kind::writes};
};

std::unique_ptr<transport::Buffer> Pair::createSendBuffer(int slot, void* ptr, std::size_t size) {
  return std::make_unique<BoundBuffer>(*this, slot, ptr, size, /*receives=*/false);
}

std::unique_ptr<transport::Buffer> Pair::createRecvBuffer(int slot, void* ptr, std::size_t size) {
  return std::make_unique<BoundBuffer>(*this, slot, ptr, size, /*receives=*/true);
}

}  // namespace

std::unique_ptr<transport::UnboundBuffer> make_unbound_buffer(
    std::shared_ptr<TransportContext> context, void* data, std::size_t bytes) {
  return std::make_unique<UnboundBuffer>(std::move(context), data, bytes);
}

std::unique_ptr<transport::Pair> make_pair_with(TransportContext& context, int peer) {
  return std::make_unique<Pair>(context, peer);
}

}  // namespace gloo::compat
