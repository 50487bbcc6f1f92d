#include "gloo_rocm/group/rank_map.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <string_view>
#include <utility>

#include "support/text.h"
#include "transport/links.h"

namespace gloo_rocm {
namespace {

// In a large group, a rail links a rank to about this many others at most.
constexpr int kUsualPeers = 15;

}  // namespace

Directory::Directory(Roster roster, int rank)
    : roster_(std::make_shared<const Roster>(std::move(roster))),
      job_ranks_(roster_->members.size()),
      group_{rank, static_cast<int>(job_ranks_.size())} {
  std::iota(job_ranks_.begin(), job_ranks_.end(), 0);
}

Directory Directory::part(const std::string& branch, const std::vector<int>& ranks) const {
  Directory part;
  part.roster_ = roster_;
  for (const int rank : ranks) part.job_ranks_.push_back(job_ranks_[rank]);
  part.group_ = {static_cast<int>(std::ranges::find(ranks, group_.rank) - ranks.begin()),
                 static_cast<int>(ranks.size())};
  part.path_ = concat(path_, "/", branch);
  return part;
}

std::optional<int> Directory::rank_of(int job_rank) const {
  const auto found = std::ranges::find(job_ranks_, job_rank);
  if (found == job_ranks_.end()) return std::nullopt;
  return static_cast<int>(found - job_ranks_.begin());
}

Failure Directory::loss_of(int rank) const {
  return {Failure::Kind::peer, concat(name(rank), " ", kPeerIsGone), rank};
}

bool Directory::can_share_memory(int a, int b) const {
  return member(a).host_identity == member(b).host_identity && !member(a).local_name.empty() &&
         !member(b).local_name.empty();
}

int Directory::ranks_in_this_process() const {
  int count = 0;
  for (int rank = 0; rank < group_.size; ++rank) {
    if (member(rank).pid == self().pid && member(rank).host_identity == self().host_identity)
      ++count;
  }
  return count;
}

Topology Directory::topology(int rails) const {
  std::map<std::string_view, int> first_ranks;
  std::vector<int> labels;
  for (int rank = 0; rank < group_.size; ++rank)
    labels.push_back(first_ranks.try_emplace(member(rank).host_identity, rank).first->second);
  Topology topology{.hosts = Hosts(labels), .size = group_.size};
  int cores = kMaxRails;
  int descriptors = UINT8_MAX;
  int interfaces = topology.hosts.count() > 1 ? kMaxRails : 1;
  for (int rank = 0; rank < group_.size; ++rank) {
    if (rank > 0 && !can_share_memory(rank, 0)) topology.has_sockets = true;
    cores = std::min<int>(cores, member(rank).cores);
    descriptors = std::min<int>(descriptors, member(rank).spare_descriptors);
    interfaces = std::clamp<int>(member(rank).interfaces, 1, interfaces);
  }
  topology.is_oversubscribed = cores == 0;
  const int affordable = 1 + descriptors / std::clamp(group_.size - 1, 1, kUsualPeers);
  // Rails carry equal parts, so each interface gets as many.
  if (rails == 0) rails = std::max(std::min(cores, affordable) / interfaces, 1) * interfaces;
  if (group_.size > 1) topology.rails = rails;
  return topology;
}

Greeting Directory::greeting(Purpose purpose, int peer, const WireWriter& rest) const {
  WireWriter sender;
  sender.put(path_).put(group_.rank);
  return {token(), purpose, job_ranks_[group_.rank], job_ranks_[peer],
          sender.bytes() + rest.bytes()};
}

}  // namespace gloo_rocm
