#include "compat/listeners.h"

#include <exception>
#include <span>

#include "gloo/compat/deadline.h"

namespace gloo::compat {

std::optional<Listeners::Listener> Listeners::listen_to(gloo_rocm::Communicator& ranks, int peer) {
  if (listens_to_any() || listeners_.contains(peer)) return std::nullopt;
  Listener& listener = listeners_[peer];
  listener.notice = std::make_shared<Notice>();
  listener.work = ranks.async().recv(std::as_writable_bytes(std::span(listener.notice.get(), 1)),
                                     peer, kNoticeTag, {.timeout = kUnlimited});
  return listener;
}

// The listener for any rank is the newest, so its notice is later than one that the listener for
// the same peer has. It is therefore looked at first, and taken last.
void Listeners::collect(std::vector<Announcement>& heard) {
  const bool has_any = listens_to_any() && listeners_[gloo_rocm::kAnyRank].work.is_done();
  std::exception_ptr failure;
  const auto take = [&](const Listener& listener) {
    try {
      heard.push_back({listener.work.sender(), listener.notice});
    } catch (const gloo_rocm::Error&) {
      failure = std::current_exception();
    }
  };
  std::erase_if(listeners_, [&take](const auto& entry) {
    if (entry.first == gloo_rocm::kAnyRank || !entry.second.work.is_done()) return false;
    take(entry.second);
    return true;
  });
  if (has_any) take(listeners_.extract(gloo_rocm::kAnyRank).mapped());
  if (failure) std::rethrow_exception(failure);
}

}  // namespace gloo::compat
