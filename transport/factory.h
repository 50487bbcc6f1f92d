// Chooses the transport of each link. Only factory.cc calls the transports, so a new transport is a
// new folder with a LinkProvider or a SocketStream, and a line there.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "gloo_rocm/options.h"
#include "transport/fabric/fabric.h"
#include "transport/provider.h"

namespace gloo_rocm {

/// What a job does about libfabric.
struct FabricChoice {
  struct Request {
    Transport transport = Transport::automatic;
    bool has_credentials = false;
    bool is_on_loopback = false;  ///< No other host can reach this rank.
    std::string_view cards_setting{};
    std::string_view cards{};  ///< The value of `cards_setting`.
  };

  /// Loads libfabric if the request calls for it. Throws InvalidArgument if what it asks for cannot
  /// be had.
  static FabricChoice make(const Request& request);

  std::shared_ptr<Fabric> fabric;  ///< Null if the job does not use it.
  std::string why_not;             ///< For the log, if the transport is Transport::automatic.
};

/// The transports of one communicator.
class LinkFactory {
 public:
  LinkFactory(Transport transport, bool has_credentials, int rank, int group_size,
              const std::shared_ptr<Fabric>& fabric = nullptr);

  /// If this process can use shared memory, returns what `listen` does: the name of a Unix socket
  /// at which the ranks of this host can connect. Otherwise returns "", or throws Error if
  /// `transport` is Transport::shm.
  static std::string listen_locally(Transport transport, int group_size,
                                    const std::function<std::string()>& listen);

  std::unique_ptr<PendingLink> start(LinkRequest request);

 private:
  LinkProvider local_;   // For Unix sockets.
  LinkProvider remote_;  // For TCP sockets.
  LinkProvider fabric_;  // For those too, if it is not empty.
  bool is_fabric_required_;
};

}  // namespace gloo_rocm
