// Gloo's two kinds of buffer, and the pairs that make the bound kind. They check their arguments,
// and leave the rest to the context's P2pEngine.

#include <algorithm>
#include <utility>

#include "compat/transport_context.h"

namespace gloo::compat {
namespace {

// A buffer's memory, for as long as the P2pEngine may use it.
class Registration {
 public:
  Registration(std::shared_ptr<TransportContext> owner, void* data, std::size_t bytes)
      : context(std::move(owner)),
        whole{std::make_shared<BufferState>(), static_cast<std::byte*>(data), bytes} {}
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration() { context->p2p().withdraw(*whole.buffer, context->drain_timeout()); }

  Region part(std::size_t offset, std::size_t bytes) const {
    GLOO_ENFORCE_LE(offset, whole.bytes, "The offset is beyond the buffer.");
    if (bytes == transport::UnboundBuffer::kUnspecifiedByteCount) bytes = whole.bytes - offset;
    GLOO_ENFORCE_LE(bytes, whole.bytes - offset, "The message ends beyond the buffer.");
    if (bytes == 0) return {whole.buffer};
    GLOO_ENFORCE(whole.data != nullptr, "The buffer is null.");
    return {whole.buffer, whole.data + offset, bytes};
  }

  std::optional<int> wait(P2pEngine::Side side, std::chrono::milliseconds timeout) const {
    return context->p2p().wait(*whole.buffer, side, timeout);
  }

  const std::shared_ptr<TransportContext> context;
  const Region whole;
};

class UnboundBuffer final : public transport::UnboundBuffer {
 public:
  UnboundBuffer(std::shared_ptr<TransportContext> context, void* data, std::size_t bytes)
      : transport::UnboundBuffer(data, bytes), registration_(std::move(context), data, bytes) {}

  void send(int peer, std::uint64_t slot, std::size_t offset, std::size_t bytes) override {
    check_peer(peer);
    context().connected_p2p().send(registration_.part(offset, bytes), peer, slot);
  }

  void recv(int peer, std::uint64_t slot, std::size_t offset, std::size_t bytes) override {
    check_peer(peer);
    recv(std::vector{peer}, slot, offset, bytes);
  }

  // PyTorch's list has duplicates, and this rank.
  void recv(std::vector<int> peers, std::uint64_t slot, std::size_t offset,
            std::size_t bytes) override {
    std::erase(peers, context().rank);
    std::ranges::sort(peers);
    peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
    GLOO_ENFORCE(!peers.empty(), "There is no other rank to receive from.");
    for (const int peer : peers) check_peer(peer);
    context().connected_p2p().receive(registration_.part(offset, bytes), std::move(peers), slot);
  }

  bool waitSend(int* rank, std::chrono::milliseconds timeout) override {
    return wait(&BufferState::sends, rank, timeout);
  }

  bool waitRecv(int* rank, std::chrono::milliseconds timeout) override {
    return wait(&BufferState::receives, rank, timeout);
  }

  void abortWaitSend() override { abort(&BufferState::sends); }
  void abortWaitRecv() override { abort(&BufferState::receives); }

 private:
  TransportContext& context() const { return *registration_.context; }

  void check_peer(int peer) const {
    GLOO_ENFORCE(context().getPair(peer) != nullptr, "Rank ", peer, " cannot be its own peer.");
  }

  bool wait(P2pEngine::Side side, int* rank, std::chrono::milliseconds timeout) const {
    const std::optional<int> peer = registration_.wait(
        side, timeout == transport::kUnsetTimeout ? context().getTimeout() : timeout);
    if (peer && rank != nullptr) *rank = *peer;
    return peer.has_value();
  }

  void abort(P2pEngine::Side side) const {
    context().p2p().abort_wait(*registration_.whole.buffer, side);
  }

  Registration registration_;
};

class BoundBuffer final : public transport::Buffer {
 public:
  BoundBuffer(TransportContext& context, int peer, int slot, void* data, std::size_t bytes,
              bool receives)
      : Buffer(slot, data, bytes),
        registration_(context.shared_from_this(), data, bytes),
        peer_(peer) {
    if (receives) context.connected_p2p().open_window(registration_.part(0, bytes), peer, slot);
  }

  void send(std::size_t offset, std::size_t length, std::size_t remote_offset) override {
    registration_.context->connected_p2p().write(registration_.part(offset, length), peer_, slot_,
                                                 remote_offset);
  }

  void waitSend() override { wait(&BufferState::sends); }
  void waitRecv() override { wait(&BufferState::receives); }

 private:
  void wait(P2pEngine::Side side) const {
    registration_.wait(side, unlimited_if_zero(registration_.context->getTimeout()));
  }

  Registration registration_;
  int peer_;
};

class Pair final : public transport::Pair {
 public:
  Pair(TransportContext& context, int peer) : context_(context), peer_(peer) {}

  std::unique_ptr<transport::Buffer> createSendBuffer(int slot, void* ptr,
                                                      std::size_t size) override {
    return std::make_unique<BoundBuffer>(context_, peer_, slot, ptr, size, /*receives=*/false);
  }

  std::unique_ptr<transport::Buffer> createRecvBuffer(int slot, void* ptr,
                                                      std::size_t size) override {
    return std::make_unique<BoundBuffer>(context_, peer_, slot, ptr, size, /*receives=*/true);
  }

  void close() override { context_.close(); }

 private:
  TransportContext& context_;
  int peer_;
};

}  // namespace

std::unique_ptr<transport::UnboundBuffer> make_unbound_buffer(
    std::shared_ptr<TransportContext> context, void* data, std::size_t bytes) {
  return std::make_unique<UnboundBuffer>(std::move(context), data, bytes);
}

std::unique_ptr<transport::Pair> make_pair_with(TransportContext& context, int peer) {
  return std::make_unique<Pair>(context, peer);
}

}  // namespace gloo::compat
