// Which user is at the other end of a TCP connection within this host.
#pragma once

#include "support/endpoint.h"

namespace gloo_rocm {

/// Whether the kernel says who owns a socket at `loopback`'s address. Some sandboxes do not, and in
/// some user namespaces other users appear with the id of this process's user.
bool can_tell_socket_owners(const Endpoint& loopback);

/// Whether the other end of `socket` belongs to this process's user. Throws ConnectionError unless
/// that end is on this host and open.
bool is_peer_own_user(int socket);

}  // namespace gloo_rocm
