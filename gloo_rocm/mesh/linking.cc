#include "gloo_rocm/mesh/linking.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/mesh/liaison.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

// No event tells when descriptors that were in flight have been received.
constexpr std::chrono::milliseconds kBetweenOffers{5};

}  // namespace

Linking::Linking(Liaison& liaison, Traffic traffic, int peer)
    : Errand(liaison.switchboard().thread()),
      liaison_(liaison),
      peer_(peer),
      is_higher_(liaison.directory().group().rank > peer),
      tries_unix_socket_(
          liaison.directory().can_share_memory(liaison.directory().group().rank, peer)),
      connection_{traffic, peer} {}

void Linking::want(std::chrono::milliseconds timeout) {
  wanted_within_ = timeout;
  poke();
}

void Linking::admit(Descriptor socket) {
  if (has_begun_) return;
  try {
    send_message(socket.get(), "", Deadline::passed());
  } catch (const ConnectionError&) {
    return;  // It has gone, or has taken another route.
  }
  if (is_higher_) visit_.reset();
  guests_.push_back({std::move(socket)});
  poke();
}

void Linking::advance() noexcept {
  try {
    if (step()) return liaison_.deliver(std::move(connection_));
    if (end_of_hope().has_passed()) throw Failure(Failure::Kind::peer, *setback_, peer_);
  } catch (const std::exception&) {
    liaison_.conclude(std::current_exception());
    liaison_.forget(connection_.traffic, peer_);
  }
}

// True once the connection is ready.
bool Linking::step() try {
  if (!connection_.socket) hear_guests();
  if (!connection_.socket && wanted_within_ && !setback_) visit();
  return connection_.socket && introduce();
} catch (const Distrust& error) {
  throw Failure(Failure::Kind::mismatch, error.what());
} catch (const ConnectionError& error) {
  const Directory& directory = liaison_.directory();
  set_back(concat(kPeerIsGone, ", or was cut off while linking to ",
                  directory.name(directory.group().rank), ": ", error.what()));
  connection_.socket = {};
  next_offer_ = Deadline::never();
  return false;
}

Deadline Linking::end_of_hope() const {
  return wanted_within_ && guests_.empty() ? setback_due_ : Deadline::never();
}

Deadline Linking::watch(std::vector<pollfd>& events) const {
  if (connection_.socket && !their_memory_) events.push_back({connection_.socket.get(), POLLIN, 0});
  for (const Guest& guest : guests_) events.push_back({guest.socket.get(), POLLIN, 0});
  if (visit_) return std::min(visit_->watch(events), end_of_visit_);
  return std::min(end_of_hope(), next_offer_);
}

void Linking::hear_guests() {
  Descriptor confirmed;
  std::erase_if(guests_, [&confirmed](Guest& guest) {
    try {
      if (guest.confirmation.collect(guest.socket.get())) confirmed = std::move(guest.socket);
      return false;
    } catch (const ConnectionError&) {
      return true;
    }
  });
  if (confirmed) take(std::move(confirmed));
}

void Linking::visit() {
  const Directory& directory = liaison_.directory();
  const Member& other = directory.member(peer_);
  if (!visit_) {
    if (!guests_.empty() || liaison_.has_failed()) return;
    const bool is_clone = directory.can_share_memory(directory.group().rank, peer_);
    visit_.emplace(tries_unix_socket_ ? std::vector{Endpoint::local(other.local_name)}
                   : is_clone         ? other.endpoints
                                      : directory.routes_to(peer_, rail_of(connection_.traffic)),
                   directory.greeting(Purpose::link, peer_, WireWriter().put(connection_.traffic)),
                   other.interfaces > 1 ? Visit::kLongHeadStart : Visit::kHeadStart);
    // Only this rank knows what went wrong with each route, so it must tell before others time out.
    end_of_visit_ = Deadline::after(*wanted_within_ / 8 * (is_higher_ ? 4 : 5));
  }
  Descriptor socket;
  try {
    socket = visit_->pursue(Deadline::passed());
    if (!socket && end_of_visit_.has_passed()) {
      if (!visit_->is_at_a_door()) visit_->give_up();
      end_of_visit_ = Deadline::never();
    }
  } catch (const ConnectionError& error) {
    const bool may_be_gone = visit_->was_refused() || visit_->was_dropped();
    visit_.reset();
    if (!guests_.empty()) return;
    // Clones of one virtual machine look like one host, but only sockets join them.
    if (std::exchange(tries_unix_socket_, false) &&
        liaison_.switchboard().settings().transport != Transport::shm) {
      return visit();
    }
    return set_back(concat(may_be_gone ? concat(kPeerIsGone, ", or ") : "",
                           "cannot be reached from ", directory.name(directory.group().rank), ": ",
                           error.what()));
  }
  if (socket) take(std::move(socket));
}

void Linking::take(Descriptor socket) {
  connection_.socket = std::move(socket);
  has_begun_ = true;
  visit_.reset();
  guests_.clear();
  setback_.reset();
  setback_due_ = Deadline::never();

  const Tls* tls = liaison_.switchboard().tls();
  is_authenticated_ = tls == nullptr;
  if (is_authenticated_) return;
  const Directory& directory = liaison_.directory();
  const int rank = directory.group().rank;
  // Whichever rank has visited, so that a certificate is judged alike in every run.
  const auto [server, client] = std::minmax(rank, peer_);
  authentication_ = tls->authenticate(
      connection_.socket.get(),
      {.is_client = is_higher_,
       .purpose = concat(directory.token().id, directory.path(), ": link ",
                         index_of(connection_.traffic), " from ", client, " to ", server, "."),
       .own_name = directory.name(rank),
       .peer_name = directory.name(peer_)});
}

// Over a Unix socket, the two ranks swap their shared memory.
bool Linking::introduce() {
  is_authenticated_ = is_authenticated_ || authentication_->advance();
  if (!is_authenticated_) return false;
  const int socket = connection_.socket.get();
  if (Endpoint::of_socket(socket).family() != AF_UNIX) {
    if (liaison_.switchboard().encrypts())
      connection_.stream = authentication_->encrypt(peer_, std::move(connection_.socket));
    return true;
  }
  if (!connection_.own_memory) offer_memory();
  // Taking the peer's makes room for an offer that has been refused.
  if (!memory_message_.collect(socket, &their_memory_) || !connection_.own_memory) return false;
  connection_.their_memory =
      std::make_shared<Segment>(their_memory_, liaison_.directory().group().size);
  return true;
}

// When many ranks link at once, some must wait until others have taken what was sent to them.
void Linking::offer_memory() try {
  next_offer_ = Deadline::never();
  connection_.own_memory = liaison_.offer_memory(connection_);
} catch (const TooManyInFlight&) {
  const std::chrono::milliseconds timeout = liaison_.switchboard().settings().timeout;
  if (!last_offer_) last_offer_ = Deadline::after(wanted_within_.value_or(timeout) / 2);
  if (last_offer_->has_passed()) throw;
  next_offer_ = Deadline::after(kBetweenOffers);
}

// The lower rank waits longer, so that the two do not report the same thing in different words.
void Linking::set_back(const std::string& predicate) {
  setback_ = concat(liaison_.directory().name(peer_), " ", predicate);
  setback_due_ = Deadline::after(is_higher_ ? kNoticeGrace : 2 * kNoticeGrace);
}

}  // namespace gloo_rocm
