// What the bytes of a GroupId hold: where its creator listens, and the key that admits a rank.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "control/handshake.h"
#include "gloo_rocm/group_id.h"
#include "support/endpoint.h"

namespace gloo_rocm {

struct GroupAddress {
  std::string key;
  std::uint64_t host = 0;           ///< A hash of the creator's host_identity().
  std::vector<Endpoint> endpoints;  ///< The best first.

  /// An address on this host, with a new key.
  static GroupAddress at(std::vector<Endpoint> endpoints);

  /// Leaves out the last endpoints if they do not fit, but keeps a loopback address.
  GroupId::Bytes encode() const;

  /// Throws InvalidArgument for bytes that encode() has not made.
  static GroupAddress decode(const GroupId::Bytes& bytes);

  Token token() const;

  /// The endpoints that are worth trying from this host.
  std::vector<Endpoint> routes() const;
};

}  // namespace gloo_rocm
