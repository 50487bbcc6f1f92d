#include "gloo_rocm/group/link_setup.h"

#include <algorithm>
#include <utility>

#include "support/text.h"
#include "transport/refused_link.h"

namespace gloo_rocm {
namespace {

// How long a slow route holds up the next, where the user has chosen the rails' interfaces.
constexpr std::chrono::milliseconds kHeadStartOfNamedInterface{250};

}  // namespace

LinkSetup::LinkSetup(const Context& context, Traffic traffic, int peer)
    : Handler(context.errors.loop()),
      context_(context),
      ranks_(context.errors.ranks()),
      traffic_(traffic),
      peer_(peer),
      is_higher_(ranks_.group().rank > peer),
      tries_unix_socket_(ranks_.can_share_memory(ranks_.group().rank, peer)) {
  context.errors.add_neighbour(peer);
}

void LinkSetup::connect(std::chrono::milliseconds timeout) {
  timeout_ = timeout;
  wake();
}

void LinkSetup::accept(Connection connection) {
  incoming_.push_back(std::move(connection));
  wake();
}

void LinkSetup::advance() noexcept {
  try {
    if (step()) {
      loop().release(socket_);
      return context_.on_done({traffic_, peer_, std::move(link_)});
    }
    if (!timeout_ || !error_due_.has_passed()) return;
    if (!may_be_gone_ || !is_for_messages(traffic_))
      throw RemoteError::peer(peer_, ranks_.name(peer_), " ", error_);
    context_.on_done({traffic_, peer_, std::make_unique<RefusedLink>(peer_, error_)});
  } catch (const std::exception&) {
    context_.errors.fail(std::current_exception());
    context_.on_done({traffic_, peer_, nullptr});
  }
}

// True once the link is ready. This rank's own connection comes first, since the peer may have
// taken it already.
bool LinkSetup::step() try {
  if (connector_ && connector_->is_done()) finish_connecting();
  for (Connection& connection : std::exchange(incoming_, {})) {
    if (is_higher_) connection.send(WireWriter().put(!has_chosen_).bytes());
    if (!has_chosen_) choose(std::move(connection));
  }
  if (chosen_ && chosen_.flush()) authenticate();
  if (timeout_ && may_connect_ && !context_.errors.has_failed()) start_connecting();
  if (request_ && (!request_->handshake || request_->handshake->advance()))
    link_ = context_.factory.start(*std::exchange(request_, std::nullopt));
  return link_ && link_->advance();
} catch (const AuthenticationError& error) {
  throw RemoteError::mismatch(error.what());
} catch (const LinkError& error) {
  throw RemoteError::peer(peer_, ranks_.name(peer_), " cannot be reached from ", ranks_.own_name(),
                          ": ", error.what());
} catch (const ConnectionError& error) {
  request_.reset();
  link_.reset();
  hold_error(concat(kPeerIsGone, ", or was cut off while linking to ", ranks_.own_name(), ": ",
                    error.what()),
             /*may_be_gone=*/true);
  return false;
}

void LinkSetup::start_connecting() {
  const PeerInfo& other = ranks_.peer(peer_);
  Connector::Target target =
      ranks_.target(peer_, Purpose::link, WireWriter().put(traffic_).bytes(), rail_of(traffic_));
  // A sandbox may forbid the Unix socket, or hide that the peer is on a clone of this host.
  if (ranks_.can_share_memory(ranks_.group().rank, peer_))
    target.routes =
        tries_unix_socket_ ? std::vector{Endpoint::local(other.local_name)} : other.endpoints;
  if (other.interfaces > 1) target.head_start = kHeadStartOfNamedInterface;
  if (!is_higher_) target.longest_reply = sizeof(bool);
  // Only this rank knows what went wrong with each route, so it must tell before others time out.
  target.connect_deadline = Deadline::after(*timeout_ / 8 * (is_higher_ ? 4 : 5));
  may_connect_ = false;
  connector_.emplace(loop(), std::move(target), [this] { wake(); });
}

// If the higher rank has declined this connection, its own connection is on its way.
void LinkSetup::finish_connecting() {
  std::optional<Connection> chosen;
  try {
    if (is_higher_ || connector_->take_reply().get<bool>()) chosen = connector_->take();
  } catch (const ConnectionError& error) {
    may_connect_ =
        std::exchange(tries_unix_socket_, false) && context_.settings.transport != Transport::shm;
    const bool may_be_gone = connector_->was_refused() || connector_->was_dropped();
    if (!may_connect_) {
      hold_error(concat(may_be_gone ? concat(kPeerIsGone, ", or ") : "", "cannot be reached from ",
                        ranks_.own_name(), ": ", error.what()),
                 may_be_gone);
    }
  }
  connector_.reset();
  if (chosen) choose(std::move(*chosen));
}

void LinkSetup::choose(Connection connection) {
  chosen_ = std::move(connection);
  has_chosen_ = true;
  may_connect_ = false;
  connector_.reset();
  error_due_ = Deadline::never();
}

int LinkSetup::count_exclusive_links() const {
  const Group group = ranks_.group();
  if (!is_for_messages(traffic_) || !ranks_.can_share_memory(group.rank, peer_)) return 0;
  return static_cast<int>(std::ranges::count_if(
      group.others(), [&](int other) { return ranks_.can_share_memory(group.rank, other); }));
}

void LinkSetup::authenticate() {
  socket_ = chosen_.socket();
  request_ = {.socket = chosen_.release(),
              .peer = peer_,
              .traffic = index_of(traffic_),
              .rail = rail_of(traffic_),
              .exclusive_links = count_exclusive_links(),
              .has_rdma = ranks_.can_use_rdma(ranks_.group().rank, peer_),
              .deadline = Deadline::after(timeout_.value_or(context_.settings.timeout) / 2)};
  if (context_.tls == nullptr) return;
  // The roles do not depend on which rank has connected, so a certificate is judged alike every
  // time.
  const auto [server, client] = std::minmax({ranks_.group().rank, peer_});
  request_->handshake = context_.tls->authenticate(
      request_->socket.get(),
      {.is_client = is_higher_,
       .purpose = concat(ranks_.token().id, ranks_.path(), ": link ", index_of(traffic_), " from ",
                         client, " to ", server, "."),
       .own_name = ranks_.own_name(),
       .peer_name = ranks_.name(peer_)});
}

// The lower rank waits longer, so that the two do not report the same thing in different words.
void LinkSetup::hold_error(std::string predicate, bool may_be_gone) {
  error_ = std::move(predicate);
  may_be_gone_ = may_be_gone;
  error_due_ = Deadline::after(timers::kNoticeGrace * (is_higher_ ? 1 : 2));
}

Deadline LinkSetup::watch(std::vector<pollfd>& events) const {
  if (link_) return link_->watch(events);
  chosen_.watch(events, /*is_receiving=*/false);
  if (request_) events.push_back(request_->handshake->event());
  return timeout_ ? error_due_ : Deadline::never();
}

}  // namespace gloo_rocm
