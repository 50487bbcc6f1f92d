#include "gloo_rocm/mesh/switchboard.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "gloo_rocm/mesh/liaison.h"
#include "support/host.h"
#include "support/names.h"
#include "support/text.h"
#include "support/thread.h"

namespace gloo_rocm {
namespace {

// A process may have many groups, so each gets a small part of the limit.
std::uint8_t spare_descriptors() {
  constexpr rlim_t kParts = 32;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<std::uint8_t>(std::min<rlim_t>(limit.rlim_cur / kParts, UINT8_MAX));
}

Member this_process() {
  Member self{host_name(), host_identity(), ::getpid(), {}, {}, {}};
  self.spare_descriptors = spare_descriptors();
  return self;
}

bool is_shrunk(std::string_view path) {
  return path.substr(path.rfind('/') + 1).starts_with(kShrunk);
}

// The settings that all ranks must share.
std::string terms_of(const Settings& settings) {
  const Credentials& credentials = settings.credentials;
  return concat("transport=", name_of(settings.transport),
                ", ordered=", settings.ordered ? "true" : "false",
                ", rails=", settings.rails == 0 ? "auto" : concat(settings.rails), ", ",
                settings.tuning.describe(), " and ",
                credentials.has_certificate() ? "a certificate"
                : credentials.is_empty()      ? "no secret or certificate"
                                              : "a secret");
}

}  // namespace

// Settings that need what was not built in have been refused already.
Switchboard::Switchboard(Settings settings) : settings_(std::move(settings)) {
  if constexpr (GLOO_ROCM_HAS_TLS) {
    if (!settings_.credentials.is_empty()) tls_ = Tls::load(settings_.credentials);
  }
  thread_ = per_process<ServiceThread>();
}

Switchboard::~Switchboard() {
  ServiceThread::Lock lock = thread_->lock();
  while (!announcements_.empty()) has_changed_.wait(lock);
  responses_.clear();
  lifelines_.reset();
  porter_.reset();
  thread_->settle(lock);
}

Directory Switchboard::alone() {
  return {{{}, {this_process()}}, 0};
}

Directory Switchboard::assemble(const Listening& listening, const MeetingPlace& place,
                                const Seal& key) {
  const Applicant self{settings_.rank, settings_.size, prepare(listening), terms_of(settings_), key,
                       settings_.job};
  Directory directory(settings_.rank == 0
                          ? receive_applicants(self, place, *doorway_, settings_.timeout)
                          : apply_to_rank_0(self, place, *doorway_, settings_.timeout),
                      settings_.rank);
  for (int rank = 1; settings_.transport == Transport::shm && rank < settings_.size; ++rank) {
    if (directory.can_share_memory(0, rank)) continue;
    throw Failure(
        Failure::Kind::mismatch,
        concat("the transport is shm, but ", directory.name(0), " and ", directory.name(rank),
               " are on different hosts or in different network namespaces"));
  }
  return job_.emplace(std::move(directory));
}

// Opens this rank's side of everything, and returns what the others need to know about it.
Member Switchboard::prepare(const Listening& listening) {
  Member self = this_process();
  doorway_.emplace(listening, settings_.rank, settings_.size);
  self.endpoints = doorway_->endpoints();
  self.advertised = doorway_->advertised();
  self.interfaces = static_cast<std::uint8_t>(std::min(listening.interfaces, kMaxRails));
  if (settings_.transport != Transport::automatic && settings_.transport != Transport::shm)
    return self;
  try {
    const Segment trial(Segment::create(settings_.size), settings_.size);
    self.local_name = doorway_->listen_locally();
  } catch (const Error&) {
    // Some sandboxes forbid shared memory. Sockets do the same work.
    if (settings_.transport == Transport::shm) throw;
  }
  return self;
}

void Switchboard::connect(Liaison& liaison) {
  if (job_ && !porter_) {
    porter_.emplace(*thread_, *doorway_, job_->token(),
                    [this](Visitor visitor, const std::exception_ptr& shortage) {
                      dispatch(std::move(visitor), shortage);
                    });
    const auto on_death = [this](int rank) {
      if (!dead_.contains(rank)) announce(*job_, WireWriter().put(Topic::death).put(rank));
      mourn(rank);
    };
    const auto on_last_gone = [this] {
      for (const auto& [path, group] : groups_) group->be_alone();
    };
    lifelines_.emplace(*thread_, *job_, Lifelines::Listener{on_death, on_last_gone, [this] {
                                                              return council_.has_voted();
                                                            }});
  }
  const std::string& path = liaison.directory().path();
  groups_[path] = &liaison;
  try {
    if (is_shrunk(path)) past_shrinks_.insert(path);
    for (const int rank : dead_) liaison.mourn(rank);
    while (auto early = early_visitors_.extract(path)) dispatch(std::move(early.mapped()), nullptr);
  } catch (const std::exception&) {
    groups_.erase(path);
    throw;
  }
}

void Switchboard::disconnect(const Liaison& liaison) {
  groups_.erase(liaison.directory().path());
}

// Survivors do not all learn of their new group at the same moment.
bool Switchboard::is_expected(const std::string& path) const {
  if (!is_shrunk(path)) return false;
  const std::string parent = path.substr(0, path.rfind('/'));
  return !past_shrinks_.contains(path) && (groups_.contains(parent) || is_expected(parent));
}

void Switchboard::dispatch(Visitor visitor, const std::exception_ptr& shortage) try {
  const Purpose purpose = visitor.greeting.purpose;
  if (purpose == Purpose::join) return;
  WireReader body(visitor.greeting.body);
  const std::string path = body.get_string();
  const int sender = body.get<int>();
  if (purpose == Purpose::query) return answer(std::move(visitor), path, body);
  if (purpose == Purpose::lifeline) return lifelines_->admit(sender, std::move(visitor.socket));

  const Topic topic = purpose == Purpose::notice ? body.get<Topic>() : Topic::failure;
  if (topic == Topic::death) return mourn(body.get<int>());
  if (topic == Topic::decision) {
    council_.decide(path, read_ranks(body, kMaxRanks));
    return has_changed_.notify_all();
  }
  const auto found = groups_.find(path);
  if (found == groups_.end()) {
    if (is_expected(path)) early_visitors_.emplace(path, std::move(visitor));
    return;
  }
  Liaison& liaison = *found->second;
  const Group group = liaison.directory().group();
  if (sender < 0 || sender >= group.size || sender == group.rank) return;
  if (purpose == Purpose::notice) {
    const auto sequence = body.get<std::uint32_t>();
    liaison.hear(Failure::read(body, sender), sequence);
  } else if (shortage) {
    liaison.conclude(shortage);
  } else if (const auto traffic = body.get<Traffic>(); index_of(traffic) < kTraffics) {
    liaison.admit(traffic, sender, std::move(visitor.socket));
  }
} catch (const ConnectionError&) {
  return;  // The body was cut short, or the visitor has gone.
}

void Switchboard::answer(Visitor visitor, const std::string& path, WireReader& body) {
  WireWriter reply;
  if (body.get<Topic>() == Topic::ballot) {
    const std::string subject = body.get_string();
    hear(subject, Motion::read(body)).write(reply);
  } else if (const auto found = groups_.find(path); found != groups_.end()) {
    found->second->journal().read().write(reply.put<std::uint8_t>(1));
  } else {
    Status().write(reply.put<std::uint8_t>(is_expected(path) ? 1 : 0));
  }
  responses_.remove_if([](const Response& response) { return response.is_over(); });
  responses_.emplace_back(*thread_, std::move(visitor), reply);
}

Record Switchboard::hear(const std::string& path, const Motion& motion) {
  Record record = council_.hear(path, motion);
  record.has_group = groups_.contains(path) || is_expected(path);
  if (lifelines_) record.lost.assign(lifelines_->lost().begin(), lifelines_->lost().end());
  return record;
}

void Switchboard::proclaim(const Directory& directory, const std::vector<int>& members) {
  council_.decide(directory.path(), members);
  WireWriter notice;
  write_ranks(notice.put(Topic::decision), members);
  announce(directory, notice);
}

void Switchboard::await_decision(ServiceThread::Lock& lock, const std::string& path,
                                 std::chrono::milliseconds timeout) {
  has_changed_.wait_for(lock, timeout, [&] { return council_.hear(path).is_decided; });
}

void Switchboard::announce(const Directory& directory, const WireWriter& notice) {
  announcements_.emplace_back(*thread_, directory, directory.group().others(), notice, [this] {
    announcements_.remove_if([](const Announcement& each) { return each.is_over(); });
    has_changed_.notify_all();
  });
}

void Switchboard::mourn(int job_rank) {
  if (job_rank < 0 || job_rank >= settings_.size || !dead_.insert(job_rank).second) return;
  for (const auto& [path, liaison] : groups_) liaison->mourn(job_rank);
}

}  // namespace gloo_rocm
