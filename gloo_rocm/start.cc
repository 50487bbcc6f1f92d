#include "gloo_rocm/start.h"

#include <atomic>

#include "rendezvous/bootstrap.h"
#include "rendezvous/group_id_rendezvous.h"
#include "rendezvous/stores/store_url.h"
#include "support/host.h"
#include "support/names.h"

namespace gloo_rocm {
namespace {

// The settings that all ranks must share.
std::string shared_config(const Settings& settings) {
  const Credentials& credentials = settings.credentials;
  return concat("transport=", name_of(settings.transport),
                ", ordered=", settings.ordered ? "true" : "false",
                ", rails=", settings.rails == 0 ? "auto" : concat(settings.rails), ", ",
                settings.tuning.describe(), " and ",
                credentials.has_certificate() ? "a certificate"
                : credentials.is_empty()      ? "no secret or certificate"
                                              : "a secret");
}

// What follows "could not start". The bootstrap's own errors number the ranks within the group.
std::string describe_group(const GroupLabel& label) {
  const std::string name = label.name.empty() ? "" : " " + label.name;
  if (label.global_ranks.empty()) return name;
  return concat(name, " (global ", describe_ranks(label.global_ranks), ")");
}

void meet_at_url(Job& job, std::atomic<bool>& has_rejected) {
  const Settings& settings = job.settings();
  const Meeting meeting = Meeting::at(settings, settings.store);
  std::unique_ptr<Store> store = open_store(*settings.store, settings.rank, settings.timeout,
                                            {meeting.key, settings.job, &has_rejected});
  const Participant self = listen(job, meeting);
  bootstrap(job, self,
            *meet_in_store(*store, self, describe(*settings.store), Rendezvous::Users::any_job,
                           [&store] { store.reset(); }),
            settings.timeout);
}

// A group of one needs a store only if it grows.
std::optional<StoreUrl> store_of(const Options& options, int size) try {
  return resolve_store(options);
} catch (const InvalidArgument&) {
  if (size > 1) throw;
  return std::nullopt;
}

// The other ranks may be waiting in a broadcast that cannot time out, so they must hear of an
// error.
std::shared_ptr<Job> meet_through(UniqueIdBroadcast& broadcast, const Settings& settings) {
  std::shared_ptr<Job> job;
  Participant self;
  try {
    job = std::make_shared<Job>(settings);
    self = listen(*job, Meeting::at(settings, std::nullopt));
  } catch (const std::exception& error) {
    broadcast.abandon(explain(error), settings.timeout);
    throw;
  }
  bootstrap(*job, self, *meet_by_broadcast(broadcast, settings.rank, settings.timeout),
            settings.timeout);
  return job;
}

// Only holders of the ID can join, so the job's name has no use here.
std::shared_ptr<Job> meet_at_group_id(GroupIdStart start, const Settings& settings) {
  GroupIdRendezvous rendezvous(GroupAddress::decode(start.id->bytes()), settings.rank,
                               settings.timeout, *start.is_cancelled);
  auto job = std::make_shared<Job>(settings);
  Meeting meeting = Meeting::at(settings, std::nullopt);
  if (meeting.key.source == KeySource::none) meeting.key.hmac = rendezvous.key();
  Participant self = listen(*job, meeting);
  self.job = {};
  if (settings.size == 1) {
    job->start({{}, {self.info}});
    return job;
  }
  // This rank may be the last user of the ID's port. A port that expects no client accepts none, so
  // the ranks that ask for a closed ID would wait for their timeout.
  EventLoop::Lock lock = job->loop().lock();
  job->listener()->expect(Token(random_hex(16)), settings.rank);
  lock.unlock();
  bootstrap(*job, self, rendezvous, settings.timeout);
  return job;
}

}  // namespace

Meeting Meeting::at(const Settings& settings, const std::optional<StoreUrl>& url) {
  Meeting meeting{settings.listen, JobKey::of_secret(settings.credentials.secret)};
  if (!url) return meeting;
  // Nobody outside this host can find a job at a loopback URL, so nobody outside needs to reach it.
  const std::optional<Endpoint> loopback = loopback_address(*url);
  if (loopback && !meeting.listen.are_named) meeting.listen.addresses = {loopback->with_port(0)};
  if (const auto* served = std::get_if<TcpStoreUrl>(&*url)) {
    // Rank 0 may start last, and must still find its store's port free.
    meeting.listen.ports.reserved = served->port;
    if (meeting.key.source == KeySource::none && !settings.trusts_network)
      meeting.key = find_default_key(settings.launcher_key, loopback);
  }
  return meeting;
}

Meeting Meeting::for_newcomers(Settings settings, const std::optional<StoreUrl>& url) {
  settings.launcher_key.clear();
  return at(settings, url);
}

Participant Meeting::participant(const Settings& settings) const {
  return {settings.rank, settings.size, {}, shared_config(settings), settings.job, key.hmac};
}

Participant listen(Job& job, const Meeting& meeting) {
  Participant self = meeting.participant(job.settings());
  self.info = job.listen(meeting.listen);
  return self;
}

void bootstrap(Job& job, const Participant& self, Rendezvous& rendezvous,
               std::chrono::milliseconds timeout) {
  EventLoop::Lock lock = job.loop().lock();
  PeerTable table = (self.rank == 0 ? bootstrap_root : bootstrap_peer)(lock, *job.listener(), self,
                                                                       rendezvous, timeout);
  lock.unlock();
  job.start(std::move(table));
}

std::shared_ptr<Job> start_job(const Options& options, OwnRendezvous own) {
  Settings settings = resolve_settings(options);
  if (std::holds_alternative<std::monostate>(own))
    settings.store = store_of(options, settings.size);
  const std::string context =
      could_not_start(settings.rank, settings.size) + describe_group(settings.label);
  const std::string& ambiguity = settings.launcher_ambiguity;
  std::atomic<bool> has_rejected = false;
  try {
    if (const auto* start = std::get_if<GroupIdStart>(&own))
      return meet_at_group_id(*start, settings);
    if (std::holds_alternative<UniqueIdBroadcast*>(own) && settings.size > 1)
      return meet_through(*std::get<UniqueIdBroadcast*>(own), settings);
    auto job = std::make_shared<Job>(settings);
    if (settings.size == 1) {
      job->start({{}, {job->listen({})}});
    } else if (Store* const* store = std::get_if<Store*>(&own)) {
      const Participant self = listen(*job, Meeting::at(settings, std::nullopt));
      bootstrap(*job, self,
                *meet_in_store(**store, self, "the store", Rendezvous::Users::this_program),
                settings.timeout);
    } else {
      meet_at_url(*job, has_rejected);
    }
    return job;
  } catch (const InvalidArgument&) {
    throw;
  } catch (const TimeoutError& error) {
    // The store's own error, which is in whole sentences.
    throw TimeoutError(
        concat(context, ": ", error.what(), ambiguity.empty() ? "" : " On this rank, ", ambiguity),
        error.ranks());
  } catch (const std::exception&) {
    std::rethrow_exception(as_public(std::current_exception(), context, [&] {
      return concat(has_rejected ? ". The store has turned away a caller with another key or of "
                                   "another job. If that was a rank, its own error says what to do"
                                 : "",
                    ambiguity.empty() ? "" : ". On this rank, ", ambiguity);
    }));
  }
}

}  // namespace gloo_rocm
