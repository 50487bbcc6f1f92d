#include "support/socket_owner.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <cstdint>
#include <fstream>
#include <optional>

#include "support/socket.h"

namespace gloo_rocm {
namespace {

// The TCP socket at `local` that is connected to `remote`, or else the listener at `local`.
std::optional<inet_diag_msg> look_up_socket(const Endpoint& local, const Endpoint& remote) {
  const Descriptor kernel(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!kernel && (errno == EMFILE || errno == ENFILE)) throw_system_error("cannot open a socket");
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{};
  request.header.nlmsg_len = sizeof request;
  request.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  request.header.nlmsg_flags = NLM_F_REQUEST;
  request.body.sdiag_family = static_cast<std::uint8_t>(local.family());
  request.body.sdiag_protocol = IPPROTO_TCP;
  inet_diag_sockid& id = request.body.id;
  id.idiag_sport = htons(local.port());
  id.idiag_dport = htons(remote.port());
  local.ip_bytes().copy(reinterpret_cast<char*>(id.idiag_src), sizeof id.idiag_src);
  remote.ip_bytes().copy(reinterpret_cast<char*>(id.idiag_dst), sizeof id.idiag_dst);
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  // The kernel has answered by the time that write() returns.
  if (::write(kernel.get(), &request, sizeof request) < 0 ||
      ::recv(kernel.get(), &reply, sizeof reply, MSG_DONTWAIT) != sizeof reply ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  return reply.body;
}

// The kernel reports all users that this process's user namespace does not map under one id, the
// overflow id. This checks whether this process's own user has that id too.
bool shares_id_with_unmapped_users() {
  uid_t overflow_id = 65534;
  std::ifstream("/proc/sys/kernel/overflowuid") >> overflow_id;
  if (::geteuid() != overflow_id) return false;
  std::uint32_t inside = 0;
  std::uint32_t outside = 0;
  std::uint32_t mapped = 0;
  std::ifstream("/proc/self/uid_map") >> inside >> outside >> mapped;
  return mapped != UINT32_MAX;
}

}  // namespace

bool can_tell_socket_owners(const Endpoint& loopback) {
  if (shares_id_with_unmapped_users()) return false;
  const Descriptor listener = listen_on(loopback.with_port(0));
  const auto found = look_up_socket(Endpoint::of_socket(listener.get()), loopback);
  return found && found->idiag_uid == ::geteuid();
}

bool is_peer_own_user(int socket) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  auto* peer = reinterpret_cast<sockaddr*>(&storage);
  if (::getpeername(socket, peer, &length) != 0) throw ConnectionError(errno);
  const auto found = look_up_socket({peer, length}, Endpoint::of_socket(socket));
  // A socket that its owner has closed is reported as root's.
  if (!found || found->idiag_state != TCP_ESTABLISHED || found->idiag_inode == 0)
    throw ConnectionError("the connection was closed");
  return found->idiag_uid == ::geteuid();
}

}  // namespace gloo_rocm
