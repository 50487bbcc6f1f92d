#include "gloo_rocm/engine/mesh.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <utility>

#include "rendezvous/visit.h"
#include "support/host.h"
#include "support/names.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

// How long a notice may take to overtake the closing of a link, and to reach one rank and all.
constexpr auto kNoticeGrace = 200ms;
constexpr auto kNoticeTimeout = 250ms;
constexpr auto kAnnouncementTimeout = 2s;

Member this_process() {
  return {host_name(), host_identity(), ::getpid(), {}, {}, {}, false};
}

// The settings that all ranks must share.
std::string terms_of(const Settings& settings) {
  const Credentials& credentials = settings.credentials;
  return concat("transport=", name_of(settings.transport),
                ", ordered=", settings.ordered ? "true" : "false", " and ",
                credentials.has_certificate() ? "a certificate"
                : credentials.is_empty()      ? "no secret or certificate"
                                              : "a secret");
}

bool can_share_memory(const Member& a, const Member& b) {
  return a.host_identity == b.host_identity && !a.local_name.empty() && !b.local_name.empty();
}

Topology topology_of(const std::vector<Member>& members) {
  Topology topology{.size = static_cast<int>(members.size())};
  std::map<std::string_view, int> sharers;
  for (const Member& member : members) {
    if (!member.local_name.empty() && ++sharers[member.host_identity] > 1) {
      topology.has_shared_memory = true;
    }
    if (!can_share_memory(member, members.front())) topology.has_sockets = true;
    if (member.is_crowded) topology.is_crowded = true;
  }
  return topology;
}

}  // namespace

Mesh::Mesh(const Settings& settings) : roster_{{}, {this_process()}}, links_(settings) {}

Mesh::Mesh(const Settings& settings, const MeetingPlace& place)
    : group_{settings.rank, settings.size}, links_(settings) {
  const Applicant self{group_.rank, group_.size, prepare(settings), terms_of(settings)};
  roster_ = group_.rank == 0 ? receive_applicants(self, place, *doorway_, settings.timeout)
                             : apply_to_rank_0(self, place, *doorway_, settings.timeout);
  topology_ = topology_of(roster_.members);

  if (settings.transport == Transport::shm && topology_.has_sockets) {
    int far = 1;
    while (can_share_memory(roster_.members[0], roster_.members[far])) ++far;
    throw Failure(Failure::Kind::mismatch,
                  concat("the transport is shm, but ", name(0), " and ", name(far),
                         " are on different hosts or in different network namespaces"));
  }
  try {
    link_all(settings);
  } catch (const Failure& failure) {
    announce(failure);
    throw;
  } catch (const std::exception& error) {
    announce_own(error);
    throw;
  }
}

// Opens this rank's side of everything, and returns what the others need to know about it.
Member Mesh::prepare(const Settings& settings) {
  Member self = this_process();
  doorway_.emplace(settings.listening, group_.rank, group_.size);
  self.endpoints = doorway_->endpoints();
  self.advertised = doorway_->advertised();
  if (settings.transport != Transport::automatic && settings.transport != Transport::shm)
    return self;
  try {
    links_.prepare_shared_memory();
    self.local_name = doorway_->listen_locally();
  } catch (const Error&) {
    // Some sandboxes forbid shared memory. Sockets do the same work.
    if (settings.transport == Transport::shm) throw;
  }
  return self;
}

// Each rank visits the lower ranks and is visited by the higher ones.
void Mesh::link_all(const Settings& settings) {
  const Deadline deadline = Deadline::after(settings.timeout);
  for (int peer = 0; peer < group_.rank; ++peer) {
    link(peer, reach(peer, settings.transport, deadline), deadline);
  }

  std::vector<int> missing;
  for (int peer = group_.rank + 1; peer < group_.size; ++peer) missing.push_back(peer);
  while (!missing.empty()) {
    if (std::optional<Visitor> visitor = next_visitor()) {
      const int peer = visitor->greeting.from;
      if (std::ranges::binary_search(missing, peer) && visitor->welcome(deadline)) {
        std::erase(missing, peer);
        link(peer, std::move(visitor->socket), deadline);
      }
      continue;
    }
    std::vector<pollfd> events;
    doorway_->watch(events);
    if (deadline.has_passed() || !wait_for(events, deadline)) {
      throw Failure(Failure::Kind::timeout,
                    concat(describe_ranks(missing), " did not connect to ", name(group_.rank),
                           " within ", describe(settings.timeout)));
    }
  }
  links_.close_to_newcomers();
}

Descriptor Mesh::reach(int peer, Transport transport, Deadline deadline) {
  const Member& self = roster_.members[group_.rank];
  const Member& other = roster_.members[peer];
  const Greeting greeting{roster_.token, Purpose::link, group_.rank, peer, {}};
  const auto by = [&](const std::vector<Endpoint>& routes) {
    Visit visit(routes, greeting);
    // Only this rank knows what went wrong with each route, so it must tell before others time out.
    if (Descriptor socket = visit.pursue(deadline.at_most(deadline.remaining() / 2))) return socket;
    if (!visit.is_at_a_door()) visit.give_up();
    return visit.finish(deadline);
  };
  try {
    if (!can_share_memory(self, other)) return by(routes_to(other, self));
    try {
      return by({Endpoint::local(other.local_name)});
    } catch (const ConnectionError&) {
      // Clones of one virtual machine look like one host, but only sockets join them.
      if (transport == Transport::shm) throw;
    }
    return by(other.endpoints);
  } catch (const ConnectionError& error) {
    blame({peer, concat("cannot be reached from ", name(group_.rank), ": ", error.what())});
  }
}

void Mesh::link(int peer, Descriptor socket, Deadline deadline) {
  const auto [server, client] = std::minmax(peer, group_.rank);
  try {
    links_.add(peer, std::move(socket),
               {.is_client = client == group_.rank,
                .purpose = concat(roster_.token, ": link from ", client, " to ", server, "."),
                .own_name = name(group_.rank),
                .peer_name = name(peer),
                .deadline = deadline});
  } catch (const Distrust& error) {
    throw Failure(Failure::Kind::mismatch, error.what());
  } catch (const ConnectionError& error) {
    blame({peer, concat("was lost while linking to ", name(group_.rank), ": ", error.what())});
  }
}

// The next rank that has come to link. A notice is thrown.
std::optional<Visitor> Mesh::next_visitor() {
  while (std::optional<Visitor> visitor = doorway_->next(roster_.token)) {
    const Greeting& greeting = visitor->greeting;
    if (greeting.purpose == Purpose::link) return visitor;
    if (greeting.purpose == Purpose::notice) {
      WireReader reader(greeting.body);
      throw Failure::read(reader, greeting.from);
    }
  }
  return std::nullopt;
}

// A link may be in the middle of a frame, so a notice takes a connection of its own.
void Mesh::announce(const Failure& failure) noexcept {
  // Two ranks may have no route to each other, but each has reached rank 0.
  if (failure.is_hearsay() && group_.rank != 0) return;
  const Deadline deadline = Deadline::after(kAnnouncementTimeout);
  for (int distance = 1; distance < group_.size; ++distance) {
    const int peer = group_.at(distance);
    try {
      WireWriter body;
      failure.write(body);
      Visit(routes_to(roster_.members[peer], roster_.members[group_.rank]),
            {roster_.token, Purpose::notice, group_.rank, peer, body.bytes()})
          .pursue(deadline.at_most(kNoticeTimeout));
    } catch (const std::exception&) {
      continue;  // That rank is gone, or will find out when this one leaves.
    }
  }
}

void Mesh::announce_own(const std::exception& error) noexcept {
  announce(
      {Failure::Kind::peer, concat(name(group_.rank), " failed: ", error.what()), group_.rank});
}

void Mesh::watch_notices(std::vector<pollfd>& events) const {
  if (doorway_) doorway_->watch(events);
}

void Mesh::check_notices() {
  while (doorway_ && next_visitor()) {
  }
}

void Mesh::blame(const LinkError& error) {
  const Deadline deadline = Deadline::after(kNoticeGrace);
  std::vector<pollfd> events;
  do {
    // A rank that was turned away now would blame this one, before it had heard why.
    while (std::optional<Visitor> visitor = next_visitor())
      kept_waiting_.push_back(std::move(*visitor));
    events.clear();
    watch_notices(events);
  } while (!deadline.has_passed() && wait_for(events, deadline));
  throw Failure(Failure::Kind::peer, concat(name(error.peer), " ", error.what()), error.peer);
}

}  // namespace gloo_rocm
