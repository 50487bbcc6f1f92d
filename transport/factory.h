// Chooses the transport of each link. Only factory.cc knows which transports there are, so a new
// transport is a new folder with a LinkProvider, and a line there.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gloo_rocm/options.h"
#include "transport/provider.h"

namespace gloo_rocm {

/// The transports of one communicator.
class LinkFactory {
 public:
  LinkFactory(Transport transport, bool has_credentials, int rank, int group_size);

  /// If this process can link to its neighbours through shared memory, adds a listening Unix socket
  /// and returns its name. Throws Error if it cannot, and `transport` allows nothing else.
  static std::string listen_locally(Transport transport, int group_size,
                                    std::vector<Descriptor>& sockets);

  std::unique_ptr<PendingLink> start(LinkRequest request);

 private:
  std::unique_ptr<LinkProvider> local_;   // For Unix sockets.
  std::unique_ptr<LinkProvider> remote_;  // For TCP sockets.
};

}  // namespace gloo_rocm
