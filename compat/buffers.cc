#include "compat/buffers.h"

#include <algorithm>
#include <utility>

namespace gloo::compat {
namespace {

// A buffer's memory, for as long as the exchange may use it.
class Lease {
 public:
  Lease(std::shared_ptr<Session> owner, void* data, std::size_t bytes)
      : session(std::move(owner)),
        whole{std::make_shared<Account>(), static_cast<std::byte*>(data), bytes} {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() { session->exchange().withdraw(*whole.account, session->patience()); }

  Region part(std::size_t offset, std::size_t bytes) const {
    GLOO_ENFORCE_LE(offset, whole.bytes, "The offset is beyond the buffer.");
    if (bytes == transport::UnboundBuffer::kUnspecifiedByteCount) bytes = whole.bytes - offset;
    GLOO_ENFORCE_LE(bytes, whole.bytes - offset, "The message ends beyond the buffer.");
    if (bytes == 0) return {whole.account};
    GLOO_ENFORCE(whole.data != nullptr, "The buffer is null.");
    return {whole.account, whole.data + offset, bytes};
  }

  std::optional<int> wait(Exchange::Side side, std::chrono::milliseconds timeout) const {
    return session->exchange().wait(*whole.account, side, timeout);
  }

  const std::shared_ptr<Session> session;
  const Region whole;
};

class UnboundBuffer final : public transport::UnboundBuffer {
 public:
  UnboundBuffer(std::shared_ptr<Session> session, void* data, std::size_t bytes)
      : transport::UnboundBuffer(data, bytes), lease_(std::move(session), data, bytes) {}

  void send(int peer, std::uint64_t slot, std::size_t offset, std::size_t bytes) override {
    check_peer(peer);
    session().connected_exchange().send(lease_.part(offset, bytes), peer, slot);
  }

  void recv(int peer, std::uint64_t slot, std::size_t offset, std::size_t bytes) override {
    check_peer(peer);
    recv(std::vector{peer}, slot, offset, bytes);
  }

  // PyTorch's list has duplicates, and this rank.
  void recv(std::vector<int> peers, std::uint64_t slot, std::size_t offset,
            std::size_t bytes) override {
    std::erase(peers, session().rank);
    std::ranges::sort(peers);
    peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
    GLOO_ENFORCE(!peers.empty(), "There is no other rank to receive from.");
    for (const int peer : peers) check_peer(peer);
    session().connected_exchange().receive(lease_.part(offset, bytes), std::move(peers), slot);
  }

  bool waitSend(int* rank, std::chrono::milliseconds timeout) override {
    return wait(&Account::sends, rank, timeout);
  }

  bool waitRecv(int* rank, std::chrono::milliseconds timeout) override {
    return wait(&Account::receives, rank, timeout);
  }

  void abortWaitSend() override { abort(&Account::sends); }
  void abortWaitRecv() override { abort(&Account::receives); }

 private:
  Session& session() const { return *lease_.session; }

  void check_peer(int peer) const {
    GLOO_ENFORCE(session().getPair(peer) != nullptr, "Rank ", peer, " cannot be its own peer.");
  }

  bool wait(Exchange::Side side, int* rank, std::chrono::milliseconds timeout) const {
    const std::optional<int> peer =
        lease_.wait(side, timeout == transport::kUnsetTimeout ? session().getTimeout() : timeout);
    if (peer && rank != nullptr) *rank = *peer;
    return peer.has_value();
  }

  void abort(Exchange::Side side) const {
    session().exchange().abort_wait(*lease_.whole.account, side);
  }

  Lease lease_;
};

class BoundBuffer final : public transport::Buffer {
 public:
  BoundBuffer(Session& session, int peer, int slot, void* data, std::size_t bytes, bool receives)
      : Buffer(slot, data, bytes), lease_(session.shared_from_this(), data, bytes), peer_(peer) {
    if (receives) session.connected_exchange().open_window(lease_.part(0, bytes), peer, slot);
  }

  void send(std::size_t offset, std::size_t length, std::size_t remote_offset) override {
    lease_.session->connected_exchange().write(lease_.part(offset, length), peer_, slot_,
                                               remote_offset);
  }

  void waitSend() override { wait(&Account::sends); }
  void waitRecv() override { wait(&Account::receives); }

 private:
  void wait(Exchange::Side side) const {
    lease_.wait(side, unlimited_if_zero(lease_.session->getTimeout()));
  }

  Lease lease_;
  int peer_;
};

class Pair final : public transport::Pair {
 public:
  Pair(Session& session, int peer) : session_(session), peer_(peer) {}

  std::unique_ptr<transport::Buffer> createSendBuffer(int slot, void* ptr,
                                                      std::size_t size) override {
    return std::make_unique<BoundBuffer>(session_, peer_, slot, ptr, size, /*receives=*/false);
  }

  std::unique_ptr<transport::Buffer> createRecvBuffer(int slot, void* ptr,
                                                      std::size_t size) override {
    return std::make_unique<BoundBuffer>(session_, peer_, slot, ptr, size, /*receives=*/true);
  }

  void close() override { session_.close(); }

 private:
  Session& session_;
  int peer_;
};

}  // namespace

std::unique_ptr<transport::UnboundBuffer> make_unbound_buffer(std::shared_ptr<Session> session,
                                                              void* data, std::size_t bytes) {
  return std::make_unique<UnboundBuffer>(std::move(session), data, bytes);
}

std::unique_ptr<transport::Pair> pair_with(Session& session, int peer) {
  return std::make_unique<Pair>(session, peer);
}

}  // namespace gloo::compat
