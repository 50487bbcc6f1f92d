// What all stores with a server share. Ranks may start before the server: they connect when first
// used, keep trying until it is there, and connect again if it goes away. A subclass adds only the
// protocol.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "gloo_rocm/store.h"
#include "support/deadline.h"
#include "support/descriptor.h"
#include "support/endpoint.h"

namespace gloo_rocm {

/// A connection, and when to give up on the exchange that is using it.
struct StoreLine {
  int socket;
  Deadline deadline;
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

    /// What to check if it cannot be reached.
    std::string advice;

    /// The most bytes that it takes for a key and its value together.
    std::size_t largest_entry;

    /// Such a server leaves when it has done its job. So once it has answered, its absence is no
    /// error: the store is merely empty.
    bool is_another_rank = false;

    /// Such a server may hang up on any client to make room for another, and expects it back.
    bool takes_turns = false;

    /// How long one of its addresses may take to answer.
    std::chrono::milliseconds longest_turn = std::chrono::seconds(4);
  };

  /// The start ends `timeout` from now.
  RemoteStore(Server server, std::chrono::milliseconds timeout);

 private:
  // The protocol. A ConnectionError has the call repeated on a new connection, and every other
  // exception goes to the caller.
  virtual std::vector<Endpoint> addresses() = 0;
  virtual void greet(StoreLine line, const Endpoint& endpoint) = 0;
  virtual void write(StoreLine line, const std::string& key, const std::string& value) = 0;
  virtual std::string read(StoreLine line, const std::string& key) = 0;
  virtual void erase(StoreLine line, const std::string& key) = 0;

  /// Whether `key` has a value. The server may take up to `patience` to say no.
  virtual bool look(StoreLine line, const std::string& key, std::chrono::milliseconds patience) = 0;

  /// Runs `exchange`, on a new connection if the old one is broken. False if that fails too.
  bool attempt(Deadline deadline, const std::function<void(StoreLine)>& exchange);
  Descriptor connect(Deadline deadline);
  bool may_have_left() const { return server_.is_another_rank && has_answered_; }
  [[noreturn]] void give_up() const;

  Server server_;
  std::chrono::milliseconds timeout_;
  Deadline end_of_start_;
  Descriptor socket_;
  std::string peer_;  // The address last called.
  bool has_answered_ = false;
  std::string last_failure_;
};

}  // namespace gloo_rocm
