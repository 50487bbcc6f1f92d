// Stream sockets with deadlines. Every socket made here is non-blocking, is closed on exec and in a
// forked child, sends small writes at once, is kept alive and never raises SIGPIPE.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "gloo_rocm/error.h"
#include "support/deadline.h"
#include "support/descriptor.h"
#include "support/endpoint.h"

namespace gloo_rocm {

/// The other end is gone, refuses, or has not answered in time. The message is the bare cause
/// ("Connection refused"). Whoever catches the error adds which connection it was.
class ConnectionError : public Error {
 public:
  enum class Cause : std::uint8_t {
    refused,  ///< The other host says that nobody listens there.
    closed,   ///< An orderly close. That comes from the other process, never from a firewall.
    other,
  };

  explicit ConnectionError(const std::string& message, Cause cause = Cause::other)
      : Error(message), cause_(cause) {}

  /// For an errno value.
  explicit ConnectionError(int code)
      : ConnectionError(describe_errno(code),
                        code == ECONNREFUSED ? Cause::refused : Cause::other) {}

  Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

/// Another socket has the port.
class PortInUse : public Error {
 public:
  using Error::Error;
};

/// ETOOMANYREFS: the user's processes have sent more descriptors over Unix sockets than this
/// process may have open, and those descriptors have not been received yet.
class TooManyInFlight : public Error {
 public:
  using Error::Error;
};

/// Has the kernel probe an idle TCP connection every minute, so that no firewall forgets it. The
/// probes wake no process, and give up only after two hours without an answer.
void keep_alive(int socket);

/// Listens on `endpoint`, with a free port if its port is 0.
Descriptor listen_on(const Endpoint& endpoint);

/// For an address from list_interfaces(), which the kernel may still be checking for duplicates.
Descriptor listen_on_interface(const Endpoint& endpoint);

/// Listens on every IPv4 and IPv6 address that this host has.
Descriptor listen_everywhere(std::uint16_t port);

/// Has the kernel keep each TCP connection from accept() until it sends data or 30 s have passed.
void defer_accepts(int listener);

/// Accepts a connection without blocking. The result is empty if no connection is waiting.
Descriptor accept_waiting(int listener);

/// Starts to connect. The socket turns writable when finish_connecting() can tell the outcome.
Descriptor start_connecting(const Endpoint& endpoint);
void finish_connecting(int socket, const Endpoint& endpoint);

/// start_connecting(), a wait until `deadline` at most, and finish_connecting().
Descriptor connect_to(const Endpoint& endpoint, Deadline deadline);

/// Sends all of `bytes`. On a Unix socket, a copy of the descriptor `attachment` goes with them.
/// After TooManyInFlight, nothing has been sent.
void send_all(int socket, std::string_view bytes, Deadline deadline, int attachment = -1);

/// Appends what has arrived to `bytes`, without blocking, until `bytes` has the size `limit`.
/// Returns whether it has. A descriptor that came with the bytes goes to `attachment`.
bool receive_up_to(int socket, std::string& bytes, std::size_t limit,
                   Descriptor* attachment = nullptr);

/// Waits for at least one byte. If the peer has closed after its last words, they come first.
std::string receive_some(int socket, Deadline deadline);

/// Whether one of these poll() `events` has happened on a socket, or happens before `deadline`.
bool is_ready(int socket, short events, Deadline deadline = Deadline::passed());

/// Waits for poll() `events` on a socket, and throws ConnectionError at the deadline.
void wait_until_ready(int socket, short events, Deadline deadline);

/// Whether the kernel says who owns a socket at `loopback`'s address. Some sandboxes do not, and in
/// some user namespaces other users appear with the id of this process's user.
bool can_tell_socket_owners(const Endpoint& loopback);

/// The id of the process at the other end of the Unix `socket`, if it belongs to this process's
/// user. The id is 0 if that process is in another container.
std::optional<int> own_users_process_at(int socket);

/// The address of a connected socket's other end. Throws ConnectionError.
Endpoint peer_of(int socket);

/// Whether the other end of the TCP `socket` belongs to this process's user. Throws ConnectionError
/// unless that end is on this host and open.
bool is_peer_own_user(int socket);

}  // namespace gloo_rocm
