// One rank's links, and how a connection to a peer becomes one. No other code of the engine knows
// which transports there are.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "gloo_rocm/settings.h"
#include "transport/shm/shm_links.h"
#include "transport/stream_links.h"
#include "transport/tls/tls.h"
#include "transport/uv/uv_loop.h"

namespace gloo_rocm {

class LinkSet {
 public:
  /// Throws InvalidArgument if the credentials cannot be used.
  explicit LinkSet(const Settings& settings);

  /// Must come before a Unix socket is added.
  void prepare_shared_memory();

  /// A Unix socket becomes a link through shared memory, and any other a stream. With credentials,
  /// either starts with the handshake. Throws Distrust or ConnectionError.
  void add(int peer, Descriptor socket, const Handshake& handshake);

  /// Frees what only add() needs.
  void close_to_newcomers();

  Links& to(int peer) const { return *by_peer_[peer]; }

  /// Each kind of link that is in use.
  const std::vector<Links*>& kinds() const { return kinds_; }

 private:
  void share_memory(int peer, Descriptor socket, const Handshake& handshake);
  std::unique_ptr<Stream> open_stream(int peer, Descriptor socket, const Handshake& handshake);

  int rank_;
  int size_;
  Transport transport_;
  std::unique_ptr<Tls> tls_;
  std::shared_ptr<UvLoop> uv_;
  Descriptor segment_;

  std::optional<ShmLinks> shm_;
  StreamLinks streams_;
  std::vector<Links*> by_peer_;
  std::vector<Links*> kinds_;
};

}  // namespace gloo_rocm
