#include "transport/factory.h"

#include <utility>

#include "support/endpoint.h"
#include "support/text.h"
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

FabricChoice FabricChoice::make(const Request& request) {
  const bool is_required = request.transport == Transport::fabric;
  if (!is_required) {
    if (request.transport != Transport::automatic) return {};
    if (request.has_credentials) return {nullptr, "a secret or a certificate asks for encryption"};
    // Cards that are named are checked all the same.
    if (request.is_on_loopback && request.cards.empty())
      return {nullptr, "it listens on loopback only"};
  }
  if constexpr (GLOO_ROCM_HAS_FABRIC) {
    try {
      return {open_fabric(is_required, request.cards_setting, request.cards), {}};
    } catch (const InvalidArgument&) {
      throw;
    } catch (const Error& error) {
      if (!is_required) return {nullptr, error.what()};
      throw InvalidArgument(concat("the transport is fabric, but ", error.what(), "."));
    }
  }
  return {nullptr, "gloo_rocm was built without -DUSE_LIBFABRIC=ON"};
}

LinkFactory::LinkFactory(Transport transport, bool has_credentials, int rank, int group_size,
                         [[maybe_unused]] const std::shared_ptr<Fabric>& fabric)
    : local_(make_shm_provider(rank, group_size)),
      remote_(make_remote_provider(transport, has_credentials, group_size)),
      is_fabric_required_(transport == Transport::fabric) {
  if constexpr (GLOO_ROCM_HAS_FABRIC) {
    if (fabric)
      fabric_ =
          make_fabric_provider(fabric, rank, group_size, is_fabric_required_ ? nullptr : remote_);
  }
}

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
  if (is_local) return local_(std::move(request));
  return (fabric_ && (is_fabric_required_ || request.has_rdma) ? fabric_
                                                               : remote_)(std::move(request));
}

}  // namespace gloo_rocm
