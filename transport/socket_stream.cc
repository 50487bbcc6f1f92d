#include "transport/socket_stream.h"

#include <algorithm>

#include "support/text.h"
#include "transport/links.h"

namespace gloo_rocm {

void IoVectors::skip(std::size_t bytes) {
  for (iovec& part : parts) {
    const std::size_t dropped = std::min(part.iov_len, bytes);
    part = {static_cast<std::byte*>(part.iov_base) + dropped, part.iov_len - dropped};
    bytes -= dropped;
  }
}

std::size_t SocketStream::bytes_moved(ssize_t result, int code) const {
  if (result > 0) return static_cast<std::size_t>(result);
  if (result == 0 || code == ECONNRESET || code == EPIPE) throw LinkError(peer_);
  if (is_transient(code)) return 0;
  throw LinkError(peer_, concat("cannot be reached: ", describe_errno(code)));
}

}  // namespace gloo_rocm
