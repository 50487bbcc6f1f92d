// The address of a socket: IPv4 or IPv6 with a port, or the name of an abstract Unix socket.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gloo_rocm {

class Endpoint {
 public:
  /// Copies an AF_INET, AF_INET6 or AF_UNIX address.
  Endpoint(const sockaddr* address, socklen_t length);

  /// A numeric IPv4 or IPv6 address; nothing if `ip` is not one.
  static std::optional<Endpoint> parse(const std::string& ip, std::uint16_t port);

  /// Every address of a host name or numeric address. Throws Error if there is none. The wait is
  /// bounded by the system resolver's own timeouts.
  static std::vector<Endpoint> resolve(const std::string& host, std::uint16_t port);

  /// An abstract Unix socket: it is no file, and only this network namespace can reach it.
  static Endpoint local(std::string_view name);

  /// The abstract Unix sockets of this thread's network namespace whose names start with `prefix`:
  /// the rest of each name, perhaps more than once. Empty if a sandbox hides them.
  static std::vector<std::string> list_local(std::string_view prefix);

  /// The address that a socket is bound to.
  static Endpoint of_socket(int socket);

  const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t length() const { return length_; }
  int family() const { return storage_.ss_family; }

  /// The numeric address alone, as parse() takes it.
  std::string ip() const;
  /// The 4 or 16 bytes of an IPv4 or IPv6 address, in network order. They lie in this object.
  std::string_view ip_bytes() const;
  std::uint16_t port() const;
  Endpoint with_port(std::uint16_t port) const;
  bool is_loopback() const;

  /// "10.0.3.7:4000", "[::1]:4000" or "@name".
  std::string text() const;

 private:
  template <class Address>
  Address as() const;

  sockaddr_storage storage_{};
  socklen_t length_;
};

}  // namespace gloo_rocm
