// The ports on which the ranks of this process listen. Ranks with the same settings share a port,
// so a process needs one port and one set of sockets for any number of groups.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "control/listen_config.h"
#include "control/peer_info.h"
#include "control/port.h"

namespace gloo_rocm {

/// Everything here needs the event loop's lock, and so does letting go of a SharedPort.
class SharedPort {
 public:
  /// A port of this process that serves `config`, or else a new one. `rank` is as for
  /// open_listen_sockets().
  static std::shared_ptr<SharedPort> acquire(EventLoop& loop, const ListenConfig& config, int rank);

  SharedPort(EventLoop& loop, const ListenConfig& config, ListenSockets opened);

  /// The port, as a pointer that keeps `shared` alive.
  static std::shared_ptr<Port> port_of(const std::shared_ptr<SharedPort>& shared) {
    return {shared, &shared->port_};
  }

  /// Enters in `self` where a rank that has acquired the port with `config` can be reached.
  void set_addresses(PeerInfo& self, const ListenConfig& config) const;

  /// The name of the port's Unix socket, which the first call opens.
  const std::string& local_name();

 private:
  struct All {
    std::list<std::weak_ptr<SharedPort>> ports;
  };

  std::uint16_t number() const { return endpoints_.front().port(); }
  bool is_within(const ListenConfig& config) const;
  bool has_same_addresses(const ListenConfig& config) const;
  void extend_to(const ListenConfig& config);

  const std::shared_ptr<All> all_;
  const std::string host_;  // Threads may be in different network namespaces.
  const bool has_chosen_number_;
  const bool is_everywhere_;
  std::vector<Endpoint> endpoints_;
  std::string local_name_;
  Port port_;
};

}  // namespace gloo_rocm
