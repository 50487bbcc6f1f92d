// Who is in a group, and how to reach each of them. A job is the group that came out of the
// bootstrap; every other group has been split or shrunk from it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "control/connector.h"
#include "control/peer_info.h"
#include "gloo_rocm/core/group_label.h"
#include "gloo_rocm/plan/selection.h"
#include "support/remote_error.h"

namespace gloo_rocm {

class RankMap {
 public:
  /// The whole job, as `rank` sees it.
  RankMap(PeerTable table, int rank, GroupLabel label = {});

  /// The group of these `ranks`, which include this rank. `name` tells it from all other subgroups
  /// of this group.
  RankMap subgroup(const std::string& name, const std::vector<int>& ranks) const;

  /// The same for the survivors of a shrink. `choice` is as for Lineage::next_path().
  RankMap survivors(const std::string& choice, const std::vector<int>& ranks) const;

  Group group() const { return group_; }

  /// The names of the subgroups from the job down to this group, each behind a slash.
  /// See also Lineage.
  const std::string& path() const { return path_; }
  const Token& token() const { return table_->token; }

  int job_rank(int rank) const { return job_ranks_[rank]; }

  /// None if that rank of the job is not in this group.
  std::optional<int> rank_of(int job_rank) const;

  const PeerInfo& peer(int rank) const { return table_->peers[job_ranks_[rank]]; }
  const PeerInfo& self() const { return peer(group_.rank); }

  /// The job's name, or "world", and the path.
  std::string title() const;

  std::optional<int> global_rank(int rank) const { return label_->global_rank(job_ranks_[rank]); }

  /// "rank 3", or with Options::name and global_ranks "rank 3 of tp (global rank 11)".
  std::string short_name(int rank) const { return short_names({rank}); }

  /// "ranks 1 and 3", or "ranks 1 and 3 of tp (global ranks 9 and 11)".
  std::string short_names(const std::vector<int>& ranks) const;

  /// "rank 3 (node7, pid 4121)", or "rank 3 of tp (global rank 11, node7, pid 4121)".
  std::string name(int rank) const;
  std::string own_name() const { return name(group_.rank); }

  /// The error that blames `rank` for having died or left.
  RemoteError loss_of(int rank) const;

  bool can_share_memory(int a, int b) const;
  bool can_use_rdma(int a, int b) const;
  int ranks_in_this_process() const;

  /// `rails` is the setting.
  Topology topology(int rails) const;

  /// What a Connector needs in order to reach `rank` over TCP on behalf of this group.
  Connector::Target target(int rank, Purpose purpose, std::string body = {}, int rail = 0) const;

 private:
  RankMap() = default;
  RankMap at_path(std::string path, const std::vector<int>& ranks) const;
  std::string of_group() const;

  std::shared_ptr<const PeerTable> table_;
  std::shared_ptr<const GroupLabel> label_;
  std::vector<int> job_ranks_;
  Group group_;
  std::string path_;
};

}  // namespace gloo_rocm
