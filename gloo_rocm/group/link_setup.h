// Sets up one link: connects the two ranks, authenticates them, and hands the socket to a
// transport.
//
// Whichever rank needs the link first connects to the other, and both may do so at once. The higher
// rank chooses the first connection that it has finished. It finishes its own connection only in
// order to choose it, and it tells the lower rank whether it has chosen that rank's connection.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gloo_rocm/core/settings.h"
#include "gloo_rocm/fault/propagation.h"
#include "gloo_rocm/group/link_set.h"
#include "transport/factory.h"

namespace gloo_rocm {

class LinkSetup final : public Handler {
 public:
  /// What all links of a communicator share.
  struct Context {
    const Settings& settings;
    const Tls* tls;  ///< Null without credentials.
    LinkFactory& factory;
    ErrorPropagation& errors;

    /// Destroys the LinkSetup. The link is null if the set-up has failed the communicator.
    std::function<void(NewLink)> on_done;
  };

  LinkSetup(const Context& context, Traffic traffic, int peer);

  /// This rank needs the link, for a call that has this `timeout`.
  void connect(std::chrono::milliseconds timeout);

  /// The peer has connected for the link.
  void accept(Connection connection);

  /// Tells a peer that has connected for a link that another connection was chosen.
  static void decline(Connection& connection) { connection.send(WireWriter().put(false).bytes()); }

 private:
  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& events) const override;
  bool step();
  void start_connecting();
  void finish_connecting();
  void choose(Connection connection);
  void authenticate();
  void hold_error(std::string predicate, bool may_be_gone);
  int count_exclusive_links() const;

  const Context& context_;
  const RankMap& ranks_;
  const Traffic traffic_;
  const int peer_;
  const bool is_higher_;

  // Until a connection has been chosen.
  std::optional<std::chrono::milliseconds> timeout_;  // Set once this rank needs the link.
  bool may_connect_ = true;
  bool tries_unix_socket_;
  std::optional<Connector> connector_;
  std::vector<Connection> incoming_;

  // From then on, the socket passes through these three in turn.
  bool has_chosen_ = false;
  int socket_ = -1;
  Connection chosen_;
  std::optional<LinkRequest> request_;
  std::unique_ptr<PendingLink> link_;

  // What went wrong. It counts if the link is needed, and no notice or connection comes first.
  std::string error_;
  bool may_be_gone_ = false;
  Deadline error_due_ = Deadline::never();
};

}  // namespace gloo_rocm
