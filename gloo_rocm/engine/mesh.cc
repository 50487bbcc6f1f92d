#include "gloo_rocm/engine/mesh.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <utility>

#include "support/host.h"
#include "support/names.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

static_assert(kSharedMemoryRoundBytes <= ShmLinks::kMaxLentPerRound);

// How long a notice may take to overtake the closing of a link, and to reach one rank and all.
constexpr auto kNoticeGrace = 200ms;
constexpr auto kNoticeTimeout = 250ms;
constexpr auto kAnnouncementTimeout = 2s;

Member this_process() {
  return {host_name(), host_identity(), ::getpid(), {}, {}, false};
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

Mesh::Mesh() : roster_{{}, {this_process()}} {}

Mesh::Mesh(const Settings& settings, const MeetingPlace& place)
    : group_{settings.rank, settings.size}, links_by_peer_(settings.size) {
  const std::string terms = concat("transport=", name_of(settings.transport),
                                   " and ordered=", settings.ordered ? "true" : "false");
  const Applicant self{group_.rank, group_.size, prepare(settings), terms};
  roster_ = assemble(self, place, *doorway_, settings.timeout);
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
  self.endpoints = doorway_.emplace(settings.addresses, group_.rank, group_.size).endpoints();
  tcp_.emplace(group_.size);
  if (settings.transport == Transport::tcp) return self;
  try {
    segment_ = Segment::create(group_.size);
    shm_.emplace(group_.rank, group_.size, std::make_shared<Segment>(segment_, group_.size));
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
  for (int peer = 0; peer < group_.rank; ++peer) link_to(peer, settings.transport, deadline);

  std::vector<int> missing;
  for (int peer = group_.rank + 1; peer < group_.size; ++peer) missing.push_back(peer);
  while (!missing.empty()) {
    if (std::optional<Visitor> visitor = next_visitor()) {
      if (std::erase(missing, visitor->greeting.from) > 0) link_from(std::move(*visitor), deadline);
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
  segment_ = {};
}

void Mesh::link_to(int peer, Transport transport, Deadline deadline) {
  const Member& self = roster_.members[group_.rank];
  const Member& other = roster_.members[peer];
  const Greeting greeting{roster_.token, Purpose::link, group_.rank, peer, {}};
  try {
    if (can_share_memory(self, other)) {
      try {
        return adopt(
            peer, visit({Endpoint::local(other.local_name)}, greeting, deadline, segment_.get()));
      } catch (const ConnectionError&) {
        // Clones of one virtual machine look like one host, but only sockets join them.
        if (transport == Transport::shm) throw;
      }
      return adopt(peer, visit(other.endpoints, greeting, deadline));
    }
    adopt(peer, visit(routes_to(other, self), greeting, deadline));
  } catch (const ConnectionError& error) {
    blame({peer, concat("cannot be reached from ", name(group_.rank), ": ", error.what())});
  }
}

void Mesh::link_from(Visitor visitor, Deadline deadline) {
  const int peer = visitor.greeting.from;
  try {
    visitor.welcome(deadline, visitor.connection.attachment ? segment_.get() : -1);
  } catch (const ConnectionError&) {
    blame({peer, kPeerIsGone});
  }
  adopt(peer, std::move(visitor.connection));
}

// A connection that brought a segment along is a shared-memory link.
void Mesh::adopt(int peer, Connection connection) {
  Links*& links = links_by_peer_[peer];
  if (connection.attachment && shm_) {
    shm_->add(peer, std::move(connection.socket),
              std::make_shared<Segment>(connection.attachment, group_.size));
    links = &*shm_;
  } else {
    tcp_->add(peer, std::move(connection.socket));
    links = &*tcp_;
  }
  if (std::find(all_links_.begin(), all_links_.end(), links) == all_links_.end()) {
    all_links_.push_back(links);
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
  if (failure.is_hearsay()) return;
  const Deadline deadline = Deadline::after(kAnnouncementTimeout);
  for (int distance = 1; distance < group_.size; ++distance) {
    const int peer = group_.at(distance);
    try {
      WireWriter body;
      failure.write(body);
      visit(routes_to(roster_.members[peer], roster_.members[group_.rank]),
            {roster_.token, Purpose::notice, group_.rank, peer, body.bytes()},
            deadline.at_most(kNoticeTimeout));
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
    check_notices();
    events.clear();
    watch_notices(events);
  } while (!deadline.has_passed() && wait_for(events, deadline));
  throw Failure(Failure::Kind::peer, concat(name(error.peer), " ", error.what()), error.peer);
}

}  // namespace gloo_rocm
