#include "gloo_rocm/group/job.h"

#include <algorithm>
#include <utility>

#include "control/shared_port.h"
#include "gloo_rocm/group/card_sharing.h"
#include "support/thread.h"

namespace gloo_rocm {
namespace {

// With these, the listener of a rank that has run out can hear a few peers at once and tell them.
constexpr std::size_t kSpareDescriptors = Port::kMostIncomplete + 3;

// A process may have many groups, so each gets a small part of the limit.
std::uint8_t descriptors_for_rails() {
  constexpr std::size_t kParts = 32;
  return static_cast<std::uint8_t>(std::min<std::size_t>(descriptor_limit() / kParts, UINT8_MAX));
}

}  // namespace

Job::Job(Settings settings) : settings_(with_credentials_loaded(std::move(settings))) {
  loop_ = per_process<EventLoop>();
  const EventLoop::Lock lock = loop_->lock();
  // It is local until nothing can throw, since it must be let go under the lock.
  std::shared_ptr<StatusServer> status = per_process<StatusServer>();
  try {
    notices_.emplace(*loop_);
    status->add_job(settings_);
  } catch (const std::bad_alloc&) {
    notices_.reset();
    throw;
  }
  status_ = std::move(status);
}

Job::~Job() {
  EventLoop::Lock lock = loop_->lock();
  notices_->flush(lock);
  agreements_.reset();
  monitor_.reset();
  notices_.reset();
  listener_.reset();
  std::exchange(status_, nullptr)->remove_job(settings_);
}

PeerInfo Job::listen(const ListenConfig& config) {
  PeerInfo self = PeerInfo::of_this_process();
  self.spare_descriptors = descriptors_for_rails();
  if (settings_.size == 1) return self;
  const bool is_on_loopback = !config.addresses.empty() && config.advertised.empty() &&
                              std::ranges::all_of(config.addresses, &Endpoint::is_loopback);
  fabric_ = FabricChoice::make({settings_.transport, tls() != nullptr, is_on_loopback,
                                settings_.cards_setting, settings_.cards});
  if (fabric())
    self.cards = static_cast<std::uint8_t>(std::min(fabric()->count_cards(), UINT8_MAX));
  const EventLoop::Lock lock = loop_->lock();
  const std::shared_ptr<SharedPort> shared = SharedPort::acquire(*loop_, config, settings_.rank);
  shared->set_addresses(self, config);
  self.interfaces = static_cast<std::uint8_t>(std::min(config.interfaces, kMaxRails));
  self.local_name = LinkFactory::listen_locally(settings_.transport, settings_.size,
                                                [&] { return shared->local_name(); });
  listener_.emplace(SharedPort::port_of(shared));
  return self;
}

void Job::start(PeerTable table) {
  const Fabric::Placement placement = share_cards(table.peers, settings_.rank);
  if (fabric()) fabric()->place(placement);
  RankMap whole(std::move(table), settings_.rank, settings_.label);
  if (settings_.transport == Transport::automatic) explain_lack_of_rdma(whole, fabric_);
  const EventLoop::Lock lock = loop_->lock();
  const RankMap& ranks = ranks_.emplace(std::move(whole));
  for (int rank = 1; settings_.transport == Transport::shm && rank < settings_.size; ++rank) {
    if (ranks.can_share_memory(0, rank)) continue;
    throw RemoteError::mismatch("the transport is shm, but ", ranks.name(0), " and ",
                                ranks.name(rank),
                                " are on different hosts or in different network namespaces");
  }
  if (!listener_) {
    agreements_.emplace(*notices_, nullptr);
    return;
  }
  const auto on_death = [this](int rank) { on_peer_death(rank); };
  monitor_.emplace(*listener_, *notices_, ranks, on_death, [this] {
    for (const auto& [path, group] : groups_) group.errors.on_all_peers_gone();
  });
  agreements_.emplace(*notices_, &*monitor_);
  listener_->serve(*this,
                   {.token = ranks.token(), .rank = settings_.rank, .spares = kSpareDescriptors});
}

void Job::await_monitoring() {
  EventLoop::Lock lock = loop_->lock();
  if (!monitor_) return;
  monitor_->wait(lock, Deadline::after(timers::kFirstMonitor),
                 [this] { return monitor_->detector().is_settled(); });
}

void Job::stop_monitoring(const std::vector<int>& job_ranks) {
  const EventLoop::Lock lock = loop_->lock();
  if (monitor_) monitor_->skip(job_ranks);
}

void Job::say_goodbye() {
  EventLoop::Lock lock = loop_->lock();
  if (!monitor_) return;
  monitor_->say_goodbye();
  agreements_->leave_all();
  notices_->flush(lock);
}

void Job::attach(GroupHooks group) {
  const RankMap& ranks = group.errors.ranks();
  for (const int rank : dead()) group.errors.on_peer_death(rank);
  const StatusServer::Member member{settings_, group.errors, group.counters};
  const auto entry = groups_.emplace(ranks.path(), std::move(group)).first;
  try {
    status_->add(member);
    agreements_->attach(ranks);
  } catch (const std::bad_alloc&) {
    status_->remove(member.counters);
    groups_.erase(entry);
    throw;
  }
  if (listener_) listener_->wake();  // It may have deferred clients for this group.
}

void Job::detach(const std::string& path) noexcept {
  agreements_->detach(path);
  if (const auto group = groups_.extract(path)) status_->remove(group.mapped().counters);
  if (listener_)
    listener_->wake();  // Its deferred clients may have been for this group's successor.
}

// Null unless the group is attached, and the client is one of its other ranks.
const Job::GroupHooks* Job::group_of(const Hello& hello) const {
  const auto found = groups_.find(hello.group);
  if (found == groups_.end()) return nullptr;
  const auto [rank, size] = found->second.errors.ranks().group();
  return hello.from >= 0 && hello.from < size && hello.from != rank ? &found->second : nullptr;
}

Listener::Admission Job::screen(const Hello& hello, const std::exception_ptr& shortage) {
  using enum Listener::Admission;
  switch (hello.purpose) {
    case Purpose::query: return accept;
    case Purpose::monitor:
      return hello.from >= 0 && hello.from < settings_.size && !monitor_->has_left() ? accept
                                                                                     : reject;
    case Purpose::notice:
      if (WireReader(hello.body).get<Topic>() != Topic::error) return accept;
      break;
    case Purpose::link: break;
    default: return reject;
  }
  const GroupHooks* group = group_of(hello);
  if (group == nullptr) return agreements_->is_expected(hello.group) ? defer : reject;
  if (hello.purpose == Purpose::notice || !shortage) return accept;
  group->errors.fail(shortage);
  return reject;
}

void Job::on_notice(const Hello& hello) {
  WireReader body(hello.body);
  const auto topic = body.get<Topic>();
  if (topic == Topic::death) return monitor_->on_notice(hello.from, body);
  if (topic != Topic::error) return agreements_->on_notice(hello, topic, body);
  if (const GroupHooks* group = group_of(hello)) {
    const auto sequence = body.get<std::uint32_t>();
    group->errors.on_notice(RemoteError::read(body, hello.from), sequence);
  }
}

// A group that this rank is about to make has counted nothing yet.
void Job::write_own_report(const std::string& path, WireWriter& reply) const {
  const auto found = groups_.find(path);
  write_report(
      reply.put(agreements_->has_group(path)),
      found != groups_.end() ? status_->report_of(found->second.counters) : Counters().report({}));
}

std::string Job::on_query(const Hello& hello, WireReader request) {
  WireWriter reply;
  if (const auto topic = request.get<Topic>(); topic == Topic::report) {
    write_own_report(hello.group, reply);
  } else if (topic != Topic::flight_record) {
    agreements_->on_query(hello, topic, request, reply);
  } else {
    const auto found = groups_.find(hello.group);
    (found != groups_.end() ? found->second.errors.recorder().read() : FlightRecord())
        .write(reply.put(agreements_->has_group(hello.group)));
  }
  return reply.bytes();
}

void Job::on_connection(const Hello& hello, Connection& connection) {
  if (hello.purpose == Purpose::monitor) return monitor_->accept(hello.from, std::move(connection));
  const GroupHooks* group = group_of(hello);
  if (hello.purpose != Purpose::link || group == nullptr) return;
  if (const auto traffic = WireReader(hello.body).get<Traffic>(); index_of(traffic) < kTraffics)
    group->on_link(traffic, hello.from, std::move(connection));
}

std::set<int> Job::dead() const {
  return monitor_ ? monitor_->dead() : std::set<int>();
}

void Job::on_peer_death(int job_rank) {
  for (const auto& [path, group] : groups_) group.errors.on_peer_death(job_rank);
  agreements_->on_death(job_rank);
}

}  // namespace gloo_rocm
