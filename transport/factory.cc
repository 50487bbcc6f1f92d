#include "transport/factory.h"

#include <utility>

#include "support/endpoint.h"
#include "transport/shm/shm_links.h"
#include "transport/socket_links.h"

namespace gloo_rocm {
namespace {

// Reading the settings has already refused a transport that is not built in.
LinkProvider make_remote_provider([[maybe_unused]] Transport transport,
                                  [[maybe_unused]] bool has_credentials, int group_size) {
  if constexpr (GLOO_ROCM_HAS_UV) {
    if (transport == Transport::uv)
      return make_socket_provider(group_size, "over TCP", make_uv_opener());
  }
  if constexpr (GLOO_ROCM_HAS_TLS) {
    if (has_credentials && transport != Transport::tcp)
      return make_socket_provider(group_size, "over TLS", open_tls_stream);
  }
  return make_socket_provider(group_size, "over TCP", open_tcp_stream);
}

}  // namespace

LinkFactory::LinkFactory(Transport transport, bool has_credentials, int rank, int group_size)
    : local_(make_shm_provider(rank, group_size)),
      remote_(make_remote_provider(transport, has_credentials, group_size)) {}

std::string LinkFactory::listen_locally(Transport transport, int group_size,
                                        const std::function<std::string()>& listen) try {
  if (transport != Transport::automatic && transport != Transport::shm) return {};
  const Segment trial(Segment::create(group_size), group_size);
  return listen();
} catch (const Error&) {
  if (transport == Transport::shm) throw;
  return {};  // Some sandboxes forbid shared memory. Sockets do the same work.
}

std::unique_ptr<PendingLink> LinkFactory::start(LinkRequest request) {
  const bool is_local = Endpoint::of_socket(request.socket.get()).family() == AF_UNIX;
  return (is_local ? local_ : remote_)(std::move(request));
}

}  // namespace gloo_rocm
