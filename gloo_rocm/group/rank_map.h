// Who is in a group. A job is the group that met in a store, and all that were split from it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gloo_rocm/plan/selection.h"
#include "rendezvous/roster.h"
#include "support/remote_error.h"

namespace gloo_rocm {

class Directory {
 public:
  /// The whole job, as `rank` sees it.
  Directory(Roster roster, int rank);

  /// The group of these `ranks`, which include this one. `branch` tells it from all others that
  /// this group splits into.
  Directory part(const std::string& branch, const std::vector<int>& ranks) const;

  Group group() const { return group_; }

  /// Unique within the job.
  const std::string& path() const { return path_; }
  const Token& token() const { return roster_->token; }

  int job_rank(int rank) const { return job_ranks_[rank]; }

  /// None if that rank of the job is not in this group.
  std::optional<int> rank_of(int job_rank) const;

  const Member& member(int rank) const { return roster_->members[job_ranks_[rank]]; }
  const Member& self() const { return member(group_.rank); }

  /// "rank 3 (node7, pid 4121)".
  std::string name(int rank) const { return describe(rank, member(rank)); }

  /// The failure that blames `rank` for having died or left.
  Failure loss_of(int rank) const;

  std::vector<Endpoint> routes_to(int rank, int rail = 0) const {
    return gloo_rocm::routes_to(member(rank), self(), rail);
  }
  bool can_share_memory(int a, int b) const;
  int ranks_in_this_process() const;

  /// `rails` is the setting.
  Topology topology(int rails) const;

  /// A greeting to `peer` whose body says who in which group sends it, and then has `rest`.
  Greeting greeting(Purpose purpose, int peer, const WireWriter& rest) const;

 private:
  Directory() = default;

  std::shared_ptr<const Roster> roster_;
  std::vector<int> job_ranks_;
  Group group_;
  std::string path_;
};

}  // namespace gloo_rocm
