// Accepts connections, plays the server's part of the handshake, and hands each client to the
// service that its token and rank name. So any number of jobs can share one port.
//
// A port holds a few spare descriptors, and closes one before each accept(). So clients without a
// token cost the process no descriptor, however many connect, and a process that has run out of
// descriptors can still hear its peers and tell them so.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "control/connection.h"
#include "control/event_loop.h"
#include "control/handshake.h"

namespace gloo_rocm {

class Port final : public Handler {
 public:
  enum class Admission : std::uint8_t { accept, defer, reject };

  /// Hears only of clients that hold the token. A call that throws drops the client.
  class Service {
   public:
    /// A deferred client is screened again whenever the port is woken. `shortage` is the error
    /// to report if the client has taken a spare descriptor that cannot be replaced.
    virtual Admission screen(const Hello& hello, const std::exception_ptr& shortage) = 0;

    /// Whether to tell a client that it is rejected, by screen() or for its key, user or version.
    /// Nothing in `hello` can be trusted.
    virtual bool on_rejected(const Hello& /*hello*/) { return false; }

    /// While there is no room, new clients wait in the kernel's queue, where they cost nothing.
    /// `pending` is the number of clients that the port holds for this service.
    virtual bool has_room(std::size_t /*pending*/) const { return true; }

    // One of these three follows an accepted Hello, according to its purpose.
    virtual void on_notice(const Hello& /*hello*/) {}
    virtual std::string on_query(const Hello& /*hello*/, WireReader /*request*/) { return {}; }
    virtual void on_connection(const Hello& /*hello*/, Connection& /*connection*/) {}

   protected:
    ~Service() = default;
  };

  /// How many clients may be in the middle of sending their Hello. A rank sends it in one piece.
  static constexpr std::size_t kMostIncomplete = 2;

  struct Config {
    Token token{};
    int rank = 0;                          ///< In the job.
    std::string info{};                    ///< For every HelloReply.
    std::size_t spares = kMostIncomplete;  ///< At least kMostIncomplete.
    std::size_t longest_request = kLongestHello;
  };

  /// Its owner must unbind() it.
  struct Binding {
    Service* service = nullptr;  ///< While it is null, clients wait.
    Config config{};
  };

  /// Takes over listening sockets.
  Port(EventLoop& loop, std::vector<Descriptor> sockets);
  void add(Descriptor socket);

  /// While nothing is bound, all clients wait in the kernel's queue.
  void bind(Binding& binding, Service* service, Config config);
  void unbind(Binding& binding) noexcept;

  void for_each_unconfirmed(const Binding& binding, Purpose purpose,
                            const std::function<void(const Hello&, Connection&)>& visit);

  /// If the process is short of descriptors, closes the spare ones for the caller's own use, and
  /// accepts nobody until the returned object is destroyed.
  std::shared_ptr<void> lend_spares();

 private:
  struct Client {
    enum class Stage : std::uint8_t { hello, deferred, confirmation, reply };

    Connection connection;
    Stage stage = Stage::hello;
    Hello hello{.nonce = {}};
    Binding* binding = nullptr;  // Null until the Hello has come.
    Deadline expiry = Deadline::never();

    bool is_held() const { return binding != nullptr && binding->service == nullptr; }
  };

  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& events) const override;
  bool has_room(const Binding& binding) const;
  bool is_accepting();
  void accept_from(const Descriptor& socket);
  void step(Client& client);
  void read_hello(Client& client);
  void screen(Client& client);
  static void ask_to_retry(Client& client);
  static void reject(Client& client, const Binding& binding);
  void read_confirmation(Client& client);
  std::size_t count_incomplete() const;
  bool refill_spares();

  std::vector<Descriptor> sockets_;
  std::multimap<std::pair<std::string, int>, Binding*> bindings_;  // By token id and rank.
  std::list<Client> clients_;                                      // Oldest first.
  std::vector<Descriptor> spares_;
  std::size_t wanted_spares_ = kMostIncomplete;
  int loans_ = 0;
  bool is_watching_sockets_ = false;
  std::optional<Deadline> end_of_pause_;  // After even the spares were not enough.

  // The service that had the last client. While it has no room, the others wait too, but briefly.
  const Binding* latest_ = nullptr;
  std::optional<Deadline> end_of_patience_;
};

}  // namespace gloo_rocm
