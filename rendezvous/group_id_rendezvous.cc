#include "rendezvous/group_id_rendezvous.h"

#include <algorithm>
#include <utility>

#include "control/connector.h"
#include "support/remote_error.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

constexpr std::chrono::milliseconds kTimeToNoticeCancelling{200};
constexpr std::chrono::milliseconds kTimeToClose{2000};
constexpr std::chrono::milliseconds kLeastTimeToAnswer{200};

constexpr const char* kSpentId = "its one start has succeeded or failed already";

}  // namespace

GroupIdRendezvous::GroupIdRendezvous(GroupAddress address, int rank,
                                     std::chrono::milliseconds timeout,
                                     const std::atomic<bool>& is_cancelled)
    : Rendezvous("the group's ID", Users::this_start),
      address_(std::move(address)),
      deadline_(Deadline::after(timeout)),
      is_cancelled_(is_cancelled),
      must_close_(rank == 0) {}

GroupIdRendezvous::~GroupIdRendezvous() {
  GroupIdRendezvous::leave();
  forget_closed_group_ids();
}

void GroupIdRendezvous::publish(const std::string& unique_id) {
  const std::string first = ask(GroupIdRequest::publish, unique_id, deadline_);
  if (first == unique_id) return;
  fetched_ = first;
  throw duplicate_rank(describe(0, UniqueId::decode(first).root),
                       describe(0, UniqueId::decode(unique_id).root));
}

// The bootstrap pauses between two calls. Its last call gets an answer too, so that the timeout
// blames rank 0 and not the creator.
std::string GroupIdRendezvous::fetch(std::chrono::milliseconds /*timeout*/) {
  if (fetched_.empty()) {
    fetched_ =
        ask(GroupIdRequest::fetch, "", std::max(deadline_, Deadline::after(kLeastTimeToAnswer)));
  }
  return fetched_;
}

Deadline GroupIdRendezvous::poll() {
  if (is_cancelled_) throw AbortError(kStartIsCancelled);
  return Deadline::after(kTimeToNoticeCancelling);
}

void GroupIdRendezvous::leave() noexcept try {
  if (std::exchange(must_close_, false))
    ask(GroupIdRequest::close, "", Deadline::after(kTimeToClose));
} catch (const std::exception&) {
  // No rank needs the creator any longer.
}

// The server drops a client that is slow, which then asks again.
std::string GroupIdRendezvous::ask(GroupIdRequest verb, const std::string& text,
                                   Deadline deadline) {
  const bool closes = verb == GroupIdRequest::close;
  for (EventLoop::Lock lock = loop_->lock();;) {
    Connector connector(*loop_, {.routes = address_.routes(),
                                 .token = address_.token(),
                                 .hello = {.purpose = Purpose::query},
                                 .request = WireWriter().put(verb).put(text).bytes(),
                                 .longest_reply = kLongestHello,
                                 .deadline = deadline});
    while (!connector.wait(lock, closes ? Deadline::never() : poll(),
                           [&] { return connector.is_done(); }))
      continue;
    if (connector.rejection() && connector.rejection()->version != kProtocolVersion)
      throw MismatchError("another release of gloo_rocm has made the group's ID");
    if (connector.accepted_route() && connector.was_dropped() && !deadline.has_passed()) continue;
    try {
      WireReader reply = connector.take_reply();
      if (reply.get<bool>()) throw Error(concat("the group's ID is of no use: ", kSpentId));
      return reply.get_string();
    } catch (const ConnectionError& error) {
      const bool is_gone = connector.was_refused() || connector.was_turned_away();
      const std::string cause =
          concat("the group's ID leads nowhere (", error.what(), "). ",
                 is_gone ? concat("The process that has made it has ended, or ", kSpentId)
                         : "This rank must be able to reach the process that has made it");
      if (!is_gone && deadline.has_passed()) throw RemoteError::timeout(cause);
      throw Error(cause);
    }
  }
}

}  // namespace gloo_rocm
