// What all stores with a server share. Ranks may start before the server: they keep trying until it
// is there, and connect again if it goes away. A subclass adds only the protocol.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gloo_rocm/store.h"
#include "rendezvous/stores/store_url.h"
#include "support/socket.h"

namespace gloo_rocm {

// The next four functions also work on hosts whose own name does not resolve, or that lack IPv4 or
// IPv6.

/// 127.0.0.1 and ::1. If this host has only one of the two, only that address.
std::vector<Endpoint> own_loopbacks(std::uint16_t port);

/// Where `url` points if its host is "localhost" or a loopback address. No other name counts, even
/// if it resolves to loopback here (as Debian's host names do): other hosts resolve it differently.
std::optional<Endpoint> loopback_endpoint(const TcpStoreUrl& url);

/// The addresses of `url`, in the order to try them. Throws ConnectionError if it has none yet:
/// clusters publish a container's name only once it runs.
std::vector<Endpoint> addresses_of(const TcpStoreUrl& url);

/// The addresses of `url` if they belong to another host. Empty if its host may be this host.
std::vector<Endpoint> foreign_addresses_of(const TcpStoreUrl& url);

struct StoreRequest {
  enum class Verb : std::uint8_t { set, get, check, remove };

  Verb verb;
  std::string key;
  std::string value{};
};

class RemoteStore : public Store {
 public:
  /// Throws TimeoutError, with the reason, if the server is not there by the end of the start.
  void set(const std::string& key, const std::string& value) final;

  /// Throws as set() does, if `timeout` lasts until the end of the start.
  bool wait(const std::string& key, std::chrono::milliseconds timeout) final;

  /// These two do not wait for a server that is gone, since its keys went with it.
  std::string get(const std::string& key) final;
  void remove(const std::string& key) final;

 protected:
  struct Server {
    std::string name;
    std::string advice;         ///< What to check if the server cannot be reached.
    std::size_t largest_entry;  ///< The most bytes in a key and its value together.

    /// Such a server leaves when it has done its job. So once it has answered, its absence is no
    /// error: the store is merely empty.
    bool is_another_rank = false;
  };

  /// The start ends `timeout` from now. Without a timeout, the store is the program's own: no call
  /// waits for the server, and each throws if the server is not there.
  RemoteStore(Server server, std::optional<std::chrono::milliseconds> timeout);

  /// For a rank that was to be the server, but has found another.
  void become_client() { server_.is_another_rank = true; }

  /// How long one address may take to connect, if it has this share of the time until `deadline`.
  static Deadline connect_deadline(Deadline deadline, std::ptrdiff_t shares = 1);

  /// When to give up on a reply. Even a wait of no time takes a round trip.
  Deadline reply_deadline(Deadline deadline) const;

 private:
  /// Returns the value for `get`, and any text but the empty one for a `check` that finds its key.
  /// A ConnectionError has the request repeated, and every other exception goes to the caller.
  virtual std::string execute(const StoreRequest& request, Deadline deadline) = 0;

  std::optional<std::string> attempt(const StoreRequest& request, Deadline deadline);
  bool may_have_left() const { return server_.is_another_rank && has_answered_; }
  [[noreturn]] void give_up() const;

  Server server_;
  std::optional<std::chrono::milliseconds> timeout_;
  Deadline end_of_start_;
  bool has_answered_ = false;
  std::string last_error_;
};

/// A connection to a store's server, and when to give up on the exchange that is using it.
struct StoreSocket {
  int socket;
  Deadline deadline;
};

/// A store whose server is another program's, with a protocol of its own over one TCP connection.
class ExternalStore : public RemoteStore {
 protected:
  ExternalStore(Server server, TcpStoreUrl address,
                std::optional<std::chrono::milliseconds> timeout)
      : RemoteStore(std::move(server), timeout), address_(std::move(address)) {}

 private:
  /// Begins each new connection.
  virtual void log_in(StoreSocket server) = 0;
  virtual std::string exchange(StoreSocket server, const StoreRequest& request) = 0;

  std::string execute(const StoreRequest& request, Deadline deadline) final;
  void connect(Deadline deadline);

  TcpStoreUrl address_;
  Descriptor socket_;
  std::string peer_;  // The address last connected to.
};

}  // namespace gloo_rocm
