#include "compat/p2p_protocol.h"

#include <exception>
#include <span>

#include "gloo/compat/deadline.h"

namespace gloo::compat {

std::optional<HeaderReceives::Receive> HeaderReceives::post_for(gloo_rocm::Communicator& comm,
                                                                int peer) {
  if (has_wildcard() || header_receives_.contains(peer)) return std::nullopt;
  Receive& receive = header_receives_[peer];
  receive.header = std::make_shared<MessageHeader>();
  receive.work = comm.async().recv(std::as_writable_bytes(std::span(receive.header.get(), 1)), peer,
                                   kHeaderTag, {.timeout = kUnlimited});
  return receive;
}

// The wildcard receive was posted last, so its header is later than a header of the same peer in a
// single-peer receive. The wildcard is therefore checked first, and its header is added last.
void HeaderReceives::collect(std::vector<ReceivedHeader>& arrived) {
  const bool is_wildcard_done =
      has_wildcard() && header_receives_[gloo_rocm::kAnyRank].work.is_done();
  std::exception_ptr failure;
  const auto take = [&](const Receive& receive) {
    try {
      arrived.push_back({receive.work.sender(), receive.header});
    } catch (const gloo_rocm::Error&) {
      failure = std::current_exception();
    }
  };
  std::erase_if(header_receives_, [&take](const auto& entry) {
    if (entry.first == gloo_rocm::kAnyRank || !entry.second.work.is_done()) return false;
    take(entry.second);
    return true;
  });
  if (is_wildcard_done) take(header_receives_.extract(gloo_rocm::kAnyRank).mapped());
  if (failure) std::rethrow_exception(failure);
}

}  // namespace gloo::compat
