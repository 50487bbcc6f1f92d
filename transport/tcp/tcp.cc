// The TCP transport: a stream that is just its socket.
#include <sys/socket.h>

#include "transport/socket_links.h"

namespace gloo_rocm {
namespace {

// send() and recv() are quicker than sendmsg() and recvmsg(): the kernel copies no iovec list.
bool is_one_part(const IoVectors& vectors) {
  return vectors.front().iov_len == vectors.size();
}

msghdr message_of(IoVectors& vectors) {
  msghdr message{};
  message.msg_iov = vectors.parts.data();
  message.msg_iovlen = 2;
  return message;
}

class TcpStream final : public SocketStream {
 public:
  using SocketStream::SocketStream;

  std::size_t write(IoVectors from) override {
    const msghdr message = message_of(from);
    const ssize_t result = is_one_part(from)
                               ? ::send(socket(), from.front().iov_base, from.size(), MSG_NOSIGNAL)
                               : ::sendmsg(socket(), &message, MSG_NOSIGNAL);
    return bytes_moved(result, errno);
  }

  std::size_t read(IoVectors to) override {
    msghdr message = message_of(to);
    const ssize_t result = is_one_part(to) ? ::recv(socket(), to.front().iov_base, to.size(), 0)
                                           : ::recvmsg(socket(), &message, 0);
    return bytes_moved(result, errno);
  }
};

}  // namespace

std::unique_ptr<SocketStream> open_tcp_stream(LinkRequest& request) {
  return std::make_unique<TcpStream>(request.peer, std::move(request.socket));
}

}  // namespace gloo_rocm
