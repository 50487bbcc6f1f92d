// A limit for TCP: two ranks that spin on one loopback socket. In place of an allreduce they swap
// their buffers, which moves the same bytes and reduces nothing.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <vector>

#include "benchmarks/peers/peer.h"
#include "support/descriptor.h"

namespace gloo_rocm::bench {

namespace {

using Ends = std::array<Descriptor, 2>;

Ends connect_over_loopback() {
  sockaddr_in loopback{};
  loopback.sin_family = AF_INET;
  loopback.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* address = reinterpret_cast<sockaddr*>(&loopback);
  socklen_t length = sizeof loopback;
  const Descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  Descriptor caller(socket(AF_INET, SOCK_STREAM, 0));
  if (bind(listener.get(), address, length) != 0 || listen(listener.get(), 1) != 0 ||
      getsockname(listener.get(), address, &length) != 0 ||
      connect(caller.get(), address, length) != 0) {
    throw_system_error("cannot connect over loopback");
  }
  return {std::move(caller), Descriptor(accept(listener.get(), nullptr, nullptr))};
}

std::size_t bytes_moved(ssize_t result) {
  if (result < 0 && !is_transient(errno)) throw_system_error("the socket failed");
  return std::max<ssize_t>(result, 0);
}

class SocketPeer : public BasicPeer {
 public:
  SocketPeer(const Arguments& arguments, const Ends& ends) : BasicPeer(arguments) {
    if (size() != 2) throw InvalidArgument("--ranks must be 2");
    socket_ = ends[rank()].get();
    const int on = 1;
    if (setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0) {
      throw_system_error("cannot set TCP_NODELAY");
    }
  }

  void allreduce_max(std::span<double> values) override {
    std::vector<double> theirs(values.begin(), values.end());
    transfer(std::as_writable_bytes(std::span(theirs)), true, true);
    std::ranges::transform(values, theirs, values.begin(), std::ranges::max);
  }

 private:
  std::function<void()> prepare_allreduce(std::span<float> data) override {
    return [=, this] { transfer(std::as_writable_bytes(data), true, true); };
  }

  std::function<void()> prepare_broadcast(std::span<float> data, int root) override {
    return [=, this] { transfer(std::as_writable_bytes(data), rank() == root, rank() != root); };
  }

  Guarantee allreduce_guarantee() const override { return Guarantee::nothing; }

  // Received bytes overwrite only bytes that have been sent.
  void transfer(std::span<std::byte> data, bool sends, bool receives) const {
    std::size_t sent = sends ? 0 : data.size();
    std::size_t received = receives ? 0 : data.size();
    while (sent < data.size() || received < data.size()) {
      if (sent < data.size()) {
        sent += bytes_moved(send(socket_, &data[sent], data.size() - sent, MSG_DONTWAIT));
      }
      if (received < sent) {
        received += bytes_moved(recv(socket_, &data[received], sent - received, MSG_DONTWAIT));
      }
    }
  }

  int socket_ = -1;
};

}  // namespace

}  // namespace gloo_rocm::bench

int main(int argc, char** argv) {
  using namespace gloo_rocm::bench;
  const Ends ends = connect_over_loopback();
  const auto join = [&](const Arguments& arguments) {
    return std::make_unique<SocketPeer>(arguments, ends);
  };
  return run_program({"peer-socket", "bare socket", "1", {"swap"}, join, BasicPeer::collectives()},
                     argc, argv);
}
