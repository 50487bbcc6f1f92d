// One rank's connections to the rest of its group, as the engine sees them. Links are made when
// they are first wanted, by either end.
#pragma once

#include <chrono>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gloo_rocm/mesh/directory.h"
#include "gloo_rocm/mesh/link_set.h"
#include "support/bell.h"

namespace gloo_rocm {

class Liaison;
class Switchboard;

/// What does not change may be read by any thread. The rest is for the one that drives the engine.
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

  const LinkSet& links() const { return links_; }

  /// Has links to these peers made, for a call with this `timeout`.
  void want(Traffic traffic, std::span<const int> peers, std::chrono::milliseconds timeout);

  /// Rings when take_news() has something to do. Others may ring it too.
  Bell& bell() { return bell_; }

  /// Takes over new links and the verdict. Returns the peers that messages can newly reach.
  std::vector<int> take_news();

  /// Gives up on the group because of `error`, and tells the other ranks. A verdict follows.
  void report(const std::exception_ptr& error) noexcept;

  /// The first cause of the group's failure, found here or elsewhere: a Failure, or an error of
  /// this rank's own. Null while there is none.
  const std::exception_ptr& verdict() const { return verdict_; }

 private:
  std::shared_ptr<Switchboard> switchboard_;
  Directory directory_;
  Topology topology_;
  int ranks_in_this_process_;
  Bell bell_;
  LinkSet links_;
  std::exception_ptr verdict_;
  std::unique_ptr<Liaison> liaison_;
};

}  // namespace gloo_rocm
