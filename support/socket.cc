#include "support/socket.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <optional>

#include "support/text.h"

namespace gloo_rocm {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// Options that do not apply to a socket's family fail harmlessly.
void set_option(int socket, int level, int option, int value) {
  ::setsockopt(socket, level, option, &value, sizeof value);
}

void configure(int socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  keep_alive(socket);
}

// Returns an empty Descriptor if the kernel lacks the address family, as it may lack IPv6.
Descriptor open_socket(int family) {
  Descriptor socket =
      Descriptor::uninherited([family] { return ::socket(family, SOCK_STREAM | kSocketFlags, 0); });
  if (!socket && errno != EAFNOSUPPORT) throw_system_error("cannot open a socket");
  if (socket) configure(socket.get());
  return socket;
}

Descriptor listen_with(Descriptor socket, const Endpoint& endpoint) {
  const std::string failure = concat("cannot listen on ", endpoint.text());
  if (!socket) throw_system_error(failure, EAFNOSUPPORT);
  set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (::bind(socket.get(), endpoint.address(), endpoint.length()) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    const int code = errno;
    if (code == EADDRINUSE) throw PortInUse(concat(failure, ": ", describe_errno(code)));
    throw_system_error(failure, code);
  }
  return socket;
}

// A msghdr with one buffer, and room for one attached descriptor.
struct SocketMessage {
  SocketMessage(char* data, std::size_t size) : piece{data, size} {
    header.msg_iov = &piece;
    header.msg_iovlen = 1;
  }

  cmsghdr* make_room() {
    header.msg_control = control.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));
    return reinterpret_cast<cmsghdr*>(control.data());
  }

  iovec piece;
  msghdr header{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
};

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

// The probes are not there to detect failures, which is for the job's timeout to do. So as many as
// Linux allows may go unanswered.
void keep_alive(int socket) {
  constexpr int kLongestIdleSeconds = 60;
  constexpr int kMostProbes = 127;
  // This reads net.ipv4.tcp_keepalive_time, which may have been lowered for a strict firewall.
  int seconds = 0;
  socklen_t length = sizeof seconds;
  if (::getsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, &length) != 0) return;
  seconds = std::clamp(seconds, 1, kLongestIdleSeconds);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
  // The next probe waits for this interval even if the last one was answered.
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, seconds);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, kMostProbes);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

Descriptor listen_on(const Endpoint& endpoint) {
  return listen_with(open_socket(endpoint.family()), endpoint);
}

Descriptor listen_on_interface(const Endpoint& endpoint) {
  Descriptor socket = open_socket(endpoint.family());
  // The option of IPv4 serves IPv6 too, also on kernels that lack IPV6_FREEBIND.
  if (endpoint.family() == AF_INET6 && !endpoint.is_loopback())
    set_option(socket.get(), IPPROTO_IP, IP_FREEBIND, 1);
  return listen_with(std::move(socket), endpoint);
}

Descriptor listen_everywhere(std::uint16_t port) {
  if (Descriptor socket = open_socket(AF_INET6)) {
    return listen_with(std::move(socket), Endpoint::parse("::", port).value());
  }
  return listen_on(Endpoint::parse("0.0.0.0", port).value());
}

void defer_accepts(int listener) {
  constexpr int kSeconds = 30;
  set_option(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, kSeconds);
}

Descriptor accept_waiting(int listener) {
  Descriptor socket = Descriptor::uninherited(
      [listener] { return ::accept4(listener, nullptr, nullptr, kSocketFlags); });
  if (socket) {
    configure(socket.get());
  } else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
    // Only a lack of resources is an error. Any other errno concerns a connection that is gone.
    throw_system_error("cannot accept a connection");
  }
  return socket;
}

Descriptor start_connecting(const Endpoint& endpoint) {
  Descriptor socket = open_socket(endpoint.family());
  if (!socket) throw ConnectionError(EAFNOSUPPORT);
  if (::connect(socket.get(), endpoint.address(), endpoint.length()) != 0 && errno != EINPROGRESS) {
    throw ConnectionError(errno);
  }
  return socket;
}

void finish_connecting(int socket, const Endpoint& endpoint) {
  int code = 0;
  socklen_t length = sizeof code;
  if (::getsockopt(socket, SOL_SOCKET, SO_ERROR, &code, &length) != 0) code = errno;
  // With nobody listening, TCP can pick the target as its source port and connect to itself.
  // Closing with a reset frees the port at once for the server that is about to listen on it.
  if (code == 0 && Endpoint::of_socket(socket).text() == endpoint.text()) {
    const linger reset{.l_onoff = 1, .l_linger = 0};
    ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    code = ECONNREFUSED;
  }
  if (code != 0) throw ConnectionError(code);
}

Descriptor connect_to(const Endpoint& endpoint, Deadline deadline) {
  Descriptor socket = start_connecting(endpoint);
  wait_until_ready(socket.get(), POLLOUT, deadline);
  finish_connecting(socket.get(), endpoint);
  return socket;
}

void send_all(int socket, std::string_view bytes, Deadline deadline, int attachment) {
  while (!bytes.empty()) {
    SocketMessage message(const_cast<char*>(bytes.data()), bytes.size());
    if (attachment >= 0) {
      cmsghdr* control = message.make_room();
      control->cmsg_len = CMSG_LEN(sizeof attachment);
      control->cmsg_level = SOL_SOCKET;
      control->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(control), &attachment, sizeof attachment);
    }
    const ssize_t sent = ::sendmsg(socket, &message.header, MSG_NOSIGNAL);
    if (sent >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(sent));
      attachment = -1;
    } else if (is_transient(errno)) {
      wait_until_ready(socket, POLLOUT, deadline);
    } else if (errno == ETOOMANYREFS) {
      throw TooManyInFlight(
          concat("cannot pass on a descriptor: this user has too many in flight (",
                 describe_limit("ulimit -n", RLIMIT_NOFILE), ")"));
    } else {
      throw ConnectionError(errno);
    }
  }
}

bool receive_up_to(int socket, std::string& bytes, std::size_t limit, Descriptor* attachment) {
  // `bytes` grows only as data arrives, so a forged length in a message allocates no memory.
  std::array<char, 4096> chunk{};
  while (bytes.size() < limit) {
    SocketMessage message(chunk.data(), std::min(chunk.size(), limit - bytes.size()));
    const cmsghdr* control = attachment != nullptr ? message.make_room() : nullptr;
    ssize_t received = 0;
    const auto receive = [&] {
      received = ::recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
      int number = -1;
      if (control != nullptr && control->cmsg_type == SCM_RIGHTS) {
        std::memcpy(&number, CMSG_DATA(control), sizeof number);
      }
      return number;
    };
    Descriptor attached =
        control != nullptr ? Descriptor::uninherited(receive) : Descriptor(receive());
    if (received < 0 && is_transient(errno)) return false;
    if (received < 0) throw ConnectionError(errno);
    if (received == 0)
      throw ConnectionError("the connection was closed", ConnectionError::Cause::closed);
    bytes.append(chunk.data(), static_cast<std::size_t>(received));
    if (attached) {
      *attachment = std::move(attached);
    } else if (control != nullptr && (message.header.msg_flags & MSG_CTRUNC) != 0) {
      throw_system_error("cannot receive a descriptor", EMFILE);
    }
  }
  return true;
}

std::string receive_some(int socket, Deadline deadline) {
  constexpr std::size_t kMostAtOnce = 64 << 10;
  std::string bytes;
  while (bytes.empty()) {
    wait_until_ready(socket, POLLIN, deadline);
    try {
      receive_up_to(socket, bytes, kMostAtOnce);
    } catch (const ConnectionError&) {
      if (bytes.empty()) throw;
    }
  }
  return bytes;
}

bool is_ready(int socket, short events, Deadline deadline) {
  pollfd event{socket, events, 0};
  return wait_for({&event, 1}, deadline);
}

void wait_until_ready(int socket, short events, Deadline deadline) {
  if (!is_ready(socket, events, deadline)) throw ConnectionError("no answer in time");
}

bool can_tell_socket_owners(const Endpoint& loopback) {
  if (shares_id_with_unmapped_users()) return false;
  const Descriptor listener = listen_on(loopback.with_port(0));
  const auto found = look_up_socket(Endpoint::of_socket(listener.get()), loopback);
  return found && found->idiag_uid == ::geteuid();
}

std::optional<int> own_users_process_at(int socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0 ||
      peer.uid != ::geteuid() || shares_id_with_unmapped_users())
    return std::nullopt;
  return peer.pid;
}

Endpoint peer_of(int socket) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  auto* peer = reinterpret_cast<sockaddr*>(&storage);
  if (::getpeername(socket, peer, &length) != 0) throw ConnectionError(errno);
  return {peer, length};
}

bool is_peer_own_user(int socket) {
  const auto found = look_up_socket(peer_of(socket), Endpoint::of_socket(socket));
  // A socket that its owner has closed is reported as root's.
  if (!found || found->idiag_state != TCP_ESTABLISHED || found->idiag_inode == 0)
    throw ConnectionError("the connection was closed");
  return found->idiag_uid == ::geteuid();
}

}  // namespace gloo_rocm
