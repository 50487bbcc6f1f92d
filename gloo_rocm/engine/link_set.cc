#include "gloo_rocm/engine/link_set.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/plan/selection.h"
#include "support/wire.h"
#include "transport/tcp/tcp_stream.h"

namespace gloo_rocm {

static_assert(kSharedMemoryRoundBytes <= ShmLinks::kMaxLentPerRound);

// Settings that need what was not built in have been refused already.
LinkSet::LinkSet(const Settings& settings)
    : rank_(settings.rank),
      size_(settings.size),
      transport_(settings.transport),
      streams_(size_),
      by_peer_(size_) {
  if constexpr (GLOO_ROCM_HAS_TLS) {
    if (!settings.credentials.is_empty()) tls_ = Tls::load(settings.credentials);
  }
  if constexpr (GLOO_ROCM_HAS_UV) {
    if (transport_ == Transport::uv) uv_ = make_uv_loop();
  }
}

void LinkSet::prepare_shared_memory() {
  segment_ = Segment::create(size_);
  shm_.emplace(rank_, size_, std::make_shared<Segment>(segment_, size_));
}

void LinkSet::add(int peer, Descriptor socket, const Handshake& handshake) {
  Links*& links = by_peer_[peer];
  if (Endpoint::of_socket(socket.get()).family() == AF_UNIX) {
    share_memory(peer, std::move(socket), handshake);
    links = &*shm_;
  } else {
    streams_.add(open_stream(peer, std::move(socket), handshake));
    links = &streams_;
  }
  if (std::ranges::find(kinds_, links) == kinds_.end()) kinds_.push_back(links);
}

void LinkSet::share_memory(int peer, Descriptor socket, const Handshake& handshake) {
  if (tls_) tls_->authenticate(socket.get(), handshake);
  Descriptor theirs;
  send_message(socket.get(), "", handshake.deadline, segment_.get());
  receive_message(socket.get(), 0, handshake.deadline, &theirs);
  shm_->add(peer, std::move(socket), std::make_shared<Segment>(theirs, size_));
}

std::unique_ptr<Stream> LinkSet::open_stream(int peer, Descriptor socket,
                                             const Handshake& handshake) {
  const bool wants_plaintext = transport_ == Transport::tcp || transport_ == Transport::uv;
  if (tls_ && !wants_plaintext) return tls_->encrypt(peer, std::move(socket), handshake);
  if (tls_) tls_->authenticate(socket.get(), handshake);
  if constexpr (GLOO_ROCM_HAS_UV) {
    if (uv_) return open_uv_stream(uv_, peer, std::move(socket));
  }
  return std::make_unique<TcpStream>(peer, std::move(socket));
}

void LinkSet::close_to_newcomers() {
  segment_ = {};
  tls_.reset();
}

}  // namespace gloo_rocm
