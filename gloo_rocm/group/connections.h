// One rank's connections to the rest of its group, as the engine sees them. A link is made when
// either of its ends first needs it.
//
// The event loop sets up the links and finds the group's first error. It hands both over as events,
// so the thread that drives the engine takes no lock while there are none.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gloo_rocm/group/job.h"
#include "gloo_rocm/group/link_setup.h"

namespace gloo_rocm {

/// Any thread may use what is const. The rest is for the thread that drives the engine.
class Connections {
 public:
  Connections(std::shared_ptr<Job> job, RankMap ranks);
  Connections(const Connections&) = delete;
  Connections& operator=(const Connections&) = delete;
  ~Connections();

  const std::shared_ptr<Job>& job() const { return job_; }
  const RankMap& ranks() const { return ranks_; }
  const Topology& topology() const { return topology_; }
  Group group() const { return ranks_.group(); }
  std::string name(int rank) const { return ranks_.name(rank); }
  int ranks_in_this_process() const { return ranks_in_this_process_; }
  const Settings& settings() const { return job_->settings(); }
  std::chrono::milliseconds timeout() const { return settings().timeout; }

  /// Makes an AbortError the first error, unless another has been found or is suspected.
  void abort(const std::string& cause) const;

  /// Waits, briefly, until the other ranks have been sent the first error.
  void await_notice() const;

  /// As abort(), but other ranks are told of a death instead if one shows soon. Returns the ranks
  /// that an earlier timeout has found to be late.
  std::vector<int> abort_to_shrink() const;

  /// Whether there is a first error, even if take_events() has yet to take it.
  bool has_failed() const { return has_failed_; }

  const Counters& counters() const { return counters_; }

  /// As Communicator::status().
  GroupStatus survey(std::chrono::milliseconds timeout) const;

  LinkSet& links() { return links_; }
  FlightRecorder& recorder() { return recorder_; }
  Counters& counters() { return counters_; }

  /// Has links to these peers made, for a call with this `timeout`.
  void connect(Traffic traffic, std::span<const int> peers, std::chrono::milliseconds timeout);

  /// It is notified when take_events() has something to do. Others may notify it too.
  Notifier& notifier() { return notifier_; }

  /// Takes over new links, the first error and deaths. Returns the peers that messages can newly
  /// reach.
  std::vector<int> take_events();

  /// Gives up on the group because of `error`, and tells the other ranks. The first error follows.
  void report(const std::exception_ptr& error) noexcept;

  /// The RemoteError of a message that has just timed out, or null once this rank has gone on. A
  /// shrink makes it the first error, so that no rank waits long for the late ranks.
  void set_message_timeout(const std::exception_ptr& error) noexcept;

  /// Starts to ask the ranks that this rank is waiting for whether the collective can still end.
  void probe() noexcept;

  /// As of the last take_events().
  const FirstError& first_error() { return health_.error; }
  const std::vector<int>& dead_ranks() { return health_.dead_ranks; }
  bool are_all_peers_gone() { return health_.are_all_peers_gone; }

 private:
  LinkSetup* setup_of(Traffic traffic, int peer);
  void on_setup_done(NewLink link);
  void post_event() noexcept;

  std::shared_ptr<Job> job_;
  RankMap ranks_;
  Topology topology_;
  int ranks_in_this_process_;
  Notifier notifier_;
  LinkFactory factory_;
  LinkSet links_;
  FlightRecorder recorder_;
  Counters counters_;
  Health health_;
  std::atomic<bool> has_events_ = false;
  std::atomic<bool> has_failed_ = false;

  // These need the event loop's lock.
  std::unique_ptr<ErrorPropagation> errors_;
  std::optional<LinkSetup::Context> context_;
  std::map<std::pair<Traffic, int>, std::unique_ptr<LinkSetup>> setups_;  // Null once it is over.
  std::vector<NewLink> new_links_;
  std::exception_ptr message_timeout_;
};

}  // namespace gloo_rocm
