// Chooses the transport of each link. Only factory.cc calls the transports, so a new transport is a
// new folder with a LinkProvider or a SocketStream, and a line there.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "gloo_rocm/options.h"
#include "transport/provider.h"

namespace gloo_rocm {

/// The transports of one communicator.
class LinkFactory {
 public:
  LinkFactory(Transport transport, bool has_credentials, int rank, int group_size);

  /// If this process can use shared memory, returns what `listen` does: the name of a Unix socket
  /// at which the ranks of this host can connect. Otherwise returns "", or throws Error if
  /// `transport` is Transport::shm.
  static std::string listen_locally(Transport transport, int group_size,
                                    const std::function<std::string()>& listen);

  std::unique_ptr<PendingLink> start(LinkRequest request);

 private:
  LinkProvider local_;   // For Unix sockets.
  LinkProvider remote_;  // For TCP sockets.
};

}  // namespace gloo_rocm
