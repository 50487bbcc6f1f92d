// What a transport implements in order to set up its links. The library connects the two ranks
// through a socket, and the transport turns that socket into a link, or uses it to swap addresses.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "support/descriptor.h"
#include "transport/links.h"
#include "transport/tls/tls.h"

namespace gloo_rocm {

struct LinkRequest {
  Descriptor socket;
  int peer = 0;

  /// Links with the same number belong to one LinkList, and may share buffers.
  int traffic = 0;

  /// One thread at a time uses the links of rail 0. On other rails, each traffic may have its own.
  int rail = 0;

  /// Not 0 if the link needs buffers of its own, so that a peer which does not read delays no other
  /// peer. It is then the number of such links that the rank may come to have on its host.
  int exclusive_links = 0;

  /// Whether both ranks have RDMA cards that they may use for this link.
  bool has_rdma = false;

  /// When to stop waiting for a resource of this host.
  Deadline deadline = Deadline::never();

  /// The completed TLS handshake on `socket`. Null if the job has no credentials.
  std::unique_ptr<TlsHandshake> handshake{};
};

using LinkList = std::vector<std::unique_ptr<Links>>;

/// A link that is being set up.
class PendingLink {
 public:
  PendingLink() = default;
  PendingLink(const PendingLink&) = delete;
  PendingLink& operator=(const PendingLink&) = delete;
  virtual ~PendingLink() = default;

  /// Continues the set-up without blocking, on the event loop's thread. True once the link is
  /// ready. Throws ConnectionError if the peer is lost, and LinkError with the bare cause if the
  /// transport cannot reach it.
  virtual bool advance() { return true; }

  /// Adds the events after which to call advance(), and returns when to call it anyway.
  virtual Deadline watch(std::vector<pollfd>& /*events*/) const { return Deadline::never(); }

  /// Adds the ready link to one of the Links in `list`, which it creates if need be, and returns
  /// that Links. Only the thread that drives the links calls this.
  virtual Links& attach(LinkList& list) = 0;

  /// The transport, for the log: "over TCP".
  virtual std::string_view describe() const = 0;
};

/// Starts to set up a link. It holds one transport's state for one communicator, and outlives its
/// pending links.
using LinkProvider = std::function<std::unique_ptr<PendingLink>(LinkRequest)>;

}  // namespace gloo_rocm
