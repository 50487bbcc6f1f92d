#include "transport/tcp/tcp.h"

#include <sys/socket.h>

#include "transport/socket_links.h"

namespace gloo_rocm {
namespace {

// The calls for one part are quicker, since the kernel has no list to copy in.
bool is_one_part(const Pieces& pieces) {
  return pieces.front().iov_len == pieces.size();
}

msghdr message_of(Pieces& pieces) {
  msghdr message{};
  message.msg_iov = pieces.parts.data();
  message.msg_iovlen = 2;
  return message;
}

class TcpStream final : public SocketStream {
 public:
  using SocketStream::SocketStream;

  std::size_t write(Pieces from) override {
    const msghdr message = message_of(from);
    const ssize_t result = is_one_part(from)
                               ? ::send(socket(), from.front().iov_base, from.size(), MSG_NOSIGNAL)
                               : ::sendmsg(socket(), &message, MSG_NOSIGNAL);
    return bytes_moved(result, errno);
  }

  std::size_t read(Pieces to) override {
    msghdr message = message_of(to);
    const ssize_t result = is_one_part(to) ? ::recv(socket(), to.front().iov_base, to.size(), 0)
                                           : ::recvmsg(socket(), &message, 0);
    return bytes_moved(result, errno);
  }
};

}  // namespace

std::unique_ptr<LinkProvider> make_tcp_provider(int group_size) {
  return make_socket_provider(group_size, "over TCP", [](LinkRequest& request) {
    return std::make_unique<TcpStream>(request.peer, std::move(request.socket));
  });
}

}  // namespace gloo_rocm
