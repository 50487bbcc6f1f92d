#include "gloo_rocm/start.h"

#include <atomic>

#include "rendezvous/bootstrap.h"
#include "rendezvous/stores/store_url.h"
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

Participant listen(Job& job, const ListenConfig& config, const HmacKey& key) {
  const Settings& settings = job.settings();
  return {settings.rank,           settings.size, job.listen(config),
          shared_config(settings), settings.job,  key};
}

void bootstrap(Job& job, const Participant& self, Rendezvous& rendezvous) {
  EventLoop::Lock lock = job.loop().lock();
  PeerTable table = (self.rank == 0 ? bootstrap_root : bootstrap_peer)(
      lock, *job.listener(), self, rendezvous, job.settings().timeout);
  lock.unlock();
  job.start(std::move(table));
}

void meet_at_url(Job& job, const StoreUrl& url, std::atomic<bool>& has_rejected) {
  const Settings& settings = job.settings();
  // Nobody outside this host can find a job at a loopback URL, so nobody outside needs to reach it.
  ListenConfig config = settings.listen;
  const std::optional<Endpoint> loopback = loopback_address(url);
  if (loopback && !config.are_named) config.addresses = {loopback->with_port(0)};
  JobKey key = JobKey::of_secret(settings.credentials.secret);
  if (const auto* served = std::get_if<TcpStoreUrl>(&url)) {
    // Rank 0 may start last, and must still find its store's port free.
    config.ports.reserved = served->port;
    if (key.source == KeySource::none && !settings.trusts_network)
      key = find_default_key(settings.launcher_key, loopback);
  }
  std::unique_ptr<Store> store =
      open_store(url, settings.rank, settings.timeout, {key, settings.job, &has_rejected});
  const Participant self = listen(job, config, key.hmac);
  bootstrap(job, self,
            *meet_in_store(*store, self, describe(url), Rendezvous::Users::any_job,
                           [&store] { store.reset(); }));
}

// The other ranks may be waiting in a broadcast that cannot time out, so they must hear of an
// error.
std::shared_ptr<Job> meet_through(UniqueIdBroadcast& broadcast, const Settings& settings) {
  std::shared_ptr<Job> job;
  Participant self;
  try {
    job = std::make_shared<Job>(settings);
    self = listen(*job, settings.listen, HmacKey(settings.credentials.secret));
  } catch (const std::exception& error) {
    broadcast.abandon(explain(error), settings.timeout);
    throw;
  }
  bootstrap(*job, self, *meet_by_broadcast(broadcast, settings.rank, settings.timeout));
  return job;
}

}  // namespace

std::shared_ptr<Job> start_job(const Options& options, OwnRendezvous own) {
  const Settings settings = resolve_settings(options);
  const std::string context = could_not_start(settings.rank, settings.size);
  const std::string& ambiguity = settings.launcher_ambiguity;
  std::atomic<bool> has_rejected = false;
  try {
    if (std::holds_alternative<UniqueIdBroadcast*>(own) && settings.size > 1)
      return meet_through(*std::get<UniqueIdBroadcast*>(own), settings);
    auto job = std::make_shared<Job>(settings);
    if (settings.size == 1) {
      job->start({{}, {job->listen({})}});
    } else if (Store* const* store = std::get_if<Store*>(&own)) {
      const Participant self = listen(*job, settings.listen, HmacKey(settings.credentials.secret));
      bootstrap(*job, self,
                *meet_in_store(**store, self, "the store", Rendezvous::Users::this_program));
    } else {
      meet_at_url(*job, resolve_store(options), has_rejected);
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
