// One rank's connections to the rest of its group, as the engine sees them. Links are made when
// they are first wanted, by either end.
#pragma once

#include <chrono>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gloo_rocm/group/link_set.h"
#include "gloo_rocm/mesh/liaison.h"

namespace gloo_rocm {

/// Any thread may use what is const. The rest is for the one that drives the engine.
class Mesh {
 public:
  Mesh(std::shared_ptr<Switchboard> switchboard, Directory directory);
  Mesh(const Mesh&) = delete;
  Mesh& operator=(const Mesh&) = delete;
  ~Mesh();

  const std::shared_ptr<Switchboard>& switchboard() const { return switchboard_; }
  const Directory& directory() const { return directory_; }
  const Topology& topology() const { return topology_; }
  Group group() const { return directory_.group(); }
  std::string name(int rank) const { return directory_.name(rank); }
  int ranks_in_this_process() const { return ranks_in_this_process_; }
  const Settings& settings() const { return switchboard_->settings(); }
  std::chrono::milliseconds timeout() const { return settings().timeout; }

  /// Makes an AbortError the verdict, unless another is found or on its way.
  void abort(const std::string& cause) const;

  /// The same, but other ranks are told of a death instead if one shows soon. Returns the ranks
  /// that an earlier timeout has found to be late.
  std::vector<int> abort_to_shrink() const;

  LinkSet& links() { return links_; }
  Journal& journal() { return journal_; }

  /// Has links to these peers made, for a call with this `timeout`.
  void want(Traffic traffic, std::span<const int> peers, std::chrono::milliseconds timeout);

  /// Rings when take_news() has something to do. Others may ring it too.
  Bell& bell() { return bell_; }

  /// Takes over new links and the verdict. Returns the peers that messages can newly reach.
  std::vector<int> take_news();

  /// Gives up on the group because of `error`, and tells the other ranks. A verdict follows.
  void report(const std::exception_ptr& error) noexcept;

  /// Has the ranks that the journal says are awaited asked whether the current collective can end.
  void probe() noexcept;

  /// Its cause is null while the group has not failed.
  const Verdict& verdict() { return verdict_; }

  /// A rank that has ended without leaving the group.
  std::optional<int> dead_rank() { return dead_rank_; }

 private:
  std::shared_ptr<Switchboard> switchboard_;
  Directory directory_;
  Topology topology_;
  int ranks_in_this_process_;
  Bell bell_;
  LinkSet links_;
  Journal journal_;
  Verdict verdict_;
  std::optional<int> dead_rank_;
  std::unique_ptr<Liaison> liaison_;
};

}  // namespace gloo_rocm
