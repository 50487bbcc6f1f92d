// What all groups of a job share on one rank: the listener, whose clients it hands to the right
// group, the failure detector, and the memory of deaths and agreements.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "gloo_rocm/core/settings.h"
#include "gloo_rocm/fault/agreements.h"
#include "gloo_rocm/fault/propagation.h"
#include "gloo_rocm/group/link_set.h"
#include "gloo_rocm/status/server.h"
#include "transport/factory.h"
#include "transport/tls/tls.h"

namespace gloo_rocm {

class Job final : public Listener::Service {
 public:
  /// How the job reaches one of its groups.
  struct GroupHooks {
    ErrorPropagation& errors;
    const Counters& counters;
    std::function<void(Traffic traffic, int peer, Connection connection)> on_link;
  };

  // These take the event loop's lock themselves, or need none.

  /// Throws InvalidArgument if the credentials cannot be used.
  explicit Job(Settings settings);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  /// Starts to listen, unless the job has one rank. Returns what the others need to know.
  PeerInfo listen(const ListenConfig& config);

  /// Begins to serve the other ranks, after the bootstrap. Throws RemoteError.
  void start(PeerTable table);

  /// The whole job, once it has started.
  const RankMap& ranks() const { return *ranks_; }

  /// Waits, briefly, until this rank monitors another.
  void await_monitoring();

  /// These ranks of the job have been left out of a group, and are no longer monitored.
  void stop_monitoring(const std::vector<int>& job_ranks);

  /// Tells the other ranks that the end of this process is no failure.
  void say_goodbye();

  EventLoop& loop() const { return *loop_; }
  const Settings& settings() const { return settings_; }

  /// Null without credentials.
  const Tls* tls() const { return settings_.tls.get(); }

  /// Null unless the job may use libfabric.
  const std::shared_ptr<Fabric>& fabric() const { return fabric_.fabric; }

  /// Null in a job of one.
  Listener* listener() { return listener_ ? &*listener_ : nullptr; }

  // The rest need the event loop's lock.

  /// Clients for a group that is not attached are rejected, unless the group is about to be made.
  void attach(GroupHooks group);
  void detach(const std::string& path) noexcept;

  /// The ranks of the job that have been reported dead.
  std::set<int> dead() const;

  Agreements& agreements() { return *agreements_; }
  const StatusServer& status() const { return *status_; }

  Listener::Admission screen(const Hello& hello, const std::exception_ptr& shortage) override;
  void on_notice(const Hello& hello) override;
  std::string on_query(const Hello& hello, WireReader request) override;
  void on_connection(const Hello& hello, Connection& connection) override;

 private:
  void write_own_report(const std::string& path, WireWriter& reply) const;
  const GroupHooks* group_of(const Hello& hello) const;
  void on_peer_death(int job_rank);

  const Settings settings_;
  FabricChoice fabric_;
  std::shared_ptr<EventLoop> loop_;
  std::optional<RankMap> ranks_;

  std::map<std::string, GroupHooks> groups_;  // By path.

  std::shared_ptr<StatusServer> status_;
  std::optional<Listener> listener_;
  std::optional<Monitor> monitor_;
  std::optional<Notices> notices_;
  std::optional<Agreements> agreements_;
};

}  // namespace gloo_rocm
