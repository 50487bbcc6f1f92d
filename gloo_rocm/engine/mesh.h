// One rank's connections to the rest of its group, and the way that failures spread through them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gloo_rocm/engine/link_set.h"
#include "gloo_rocm/plan/selection.h"
#include "gloo_rocm/settings.h"
#include "rendezvous/doorway.h"
#include "rendezvous/failure.h"
#include "rendezvous/roster.h"

namespace gloo_rocm {

class Mesh {
 public:
  /// A group of one, which has nobody to meet.
  explicit Mesh(const Settings& settings);

  /// Assembles the group and links this rank to every other. Throws Failure.
  Mesh(const Settings& settings, const MeetingPlace& place);

  Group group() const { return group_; }
  const Topology& topology() const { return topology_; }

  /// Whether this rank's host has more ranks than cores.
  bool is_crowded() const { return roster_.members[group_.rank].is_crowded; }

  /// "rank 3 (node7, pid 4121)".
  std::string name(int rank) const { return describe(rank, roster_.members[rank]); }

  Links& links_to(int peer) const { return links_.to(peer); }

  /// Each kind of link that is in use.
  const std::vector<Links*>& all_links() const { return links_.kinds(); }

  /// Tells every other rank; only rank 0 passes on what it was told. Does its best, briefly.
  void announce(const Failure& failure) noexcept;

  /// Tells every other rank that this one cannot go on, for a reason of its own.
  void announce_own(const std::exception& error) noexcept;

  /// Adds the events after which check_notices() may throw.
  void watch_notices(std::vector<pollfd>& events) const;

  /// Throws the Failure that another rank has announced, if there is one.
  void check_notices();

  /// Throws the Failure behind a broken link: its peer's, unless that only left because of an
  /// earlier one.
  [[noreturn]] void blame(const LinkError& error);

 private:
  Member prepare(const Settings& settings);
  void link_all(const Settings& settings);
  Descriptor reach(int peer, Transport transport, Deadline deadline);
  void link(int peer, Descriptor socket, Deadline deadline);
  std::optional<Visitor> next_visitor();

  Group group_;
  Topology topology_;
  std::optional<Doorway> doorway_;
  Roster roster_;
  LinkSet links_;
  std::vector<Visitor> kept_waiting_;
};

}  // namespace gloo_rocm
