// Takes a rank from its settings to a job whose ranks all know each other.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <variant>

#include "gloo_rocm/group/job.h"
#include "gloo_rocm/group_id.h"
#include "gloo_rocm/store.h"
#include "rendezvous/rendezvous.h"

namespace gloo_rocm {

struct GroupIdStart {
  const GroupId* id;
  const std::atomic<bool>* is_cancelled;
};

/// The caller's own way for the ranks to meet, or nothing for the store that the options name.
using OwnRendezvous = std::variant<std::monostate, Store*, UniqueIdBroadcast*, GroupIdStart>;

/// What follows from the place at which ranks meet.
struct Meeting {
  ListenConfig listen;
  JobKey key;

  /// `url` is none for a rendezvous of the caller's.
  static Meeting at(const Settings& settings, const std::optional<StoreUrl>& url);

  /// Newcomers come from another launch than the members, so no launcher's key is common to all.
  static Meeting for_newcomers(Settings settings, const std::optional<StoreUrl>& url);

  /// All but its PeerInfo.
  Participant participant(const Settings& settings) const;
};

/// These two are the steps of start_job(). bootstrap() throws RemoteError.
Participant listen(Job& job, const Meeting& meeting);
void bootstrap(Job& job, const Participant& self, Rendezvous& rendezvous,
               std::chrono::milliseconds timeout);

/// Returns once all ranks have joined. Throws only the public errors.
std::shared_ptr<Job> start_job(const Options& options, OwnRendezvous own);

}  // namespace gloo_rocm
