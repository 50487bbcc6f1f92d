#include "gloo_rocm/core/rank_map.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <string_view>
#include <utility>

#include "gloo_rocm/core/lineage.h"
#include "support/hash.h"
#include "support/text.h"
#include "transport/links.h"

namespace gloo_rocm {
namespace {

// In a large group, a rail links a rank to about this many others at most.
constexpr int kUsualPeers = 15;

}  // namespace

RankMap::RankMap(PeerTable table, int rank, GroupLabel label)
    : table_(std::make_shared<const PeerTable>(std::move(table))),
      label_(std::make_shared<const GroupLabel>(std::move(label))),
      job_ranks_(table_->peers.size()),
      group_{rank, static_cast<int>(job_ranks_.size())} {
  std::iota(job_ranks_.begin(), job_ranks_.end(), 0);
}

RankMap RankMap::subgroup(const std::string& name, const std::vector<int>& ranks) const {
  constexpr std::size_t kLongestPath = 200;
  return at_path(
      concat(path_.size() > kLongestPath ? concat("/", fingerprint(path_)) : path_, "/", name),
      ranks);
}

RankMap RankMap::survivors(const std::string& choice, const std::vector<int>& ranks) const {
  return at_path(Lineage::of(path_).next_path(choice), ranks);
}

RankMap RankMap::at_path(std::string path, const std::vector<int>& ranks) const {
  RankMap part;
  part.table_ = table_;
  part.label_ = label_;
  for (const int rank : ranks) part.job_ranks_.push_back(job_ranks_[rank]);
  part.group_ = {static_cast<int>(std::ranges::find(ranks, group_.rank) - ranks.begin()),
                 static_cast<int>(ranks.size())};
  part.path_ = std::move(path);
  return part;
}

std::optional<int> RankMap::rank_of(int job_rank) const {
  const auto found = std::ranges::find(job_ranks_, job_rank);
  if (found == job_ranks_.end()) return std::nullopt;
  return static_cast<int>(found - job_ranks_.begin());
}

std::string RankMap::title() const {
  return (label_->name.empty() ? "world" : label_->name) + path_;
}

std::string RankMap::of_group() const {
  return label_->name.empty() ? "" : " of " + title();
}

std::string RankMap::short_names(const std::vector<int>& ranks) const {
  std::vector<int> global_ranks;
  for (const int rank : ranks) {
    // The list may have come from another rank.
    if (rank < 0 || rank >= group_.size) break;
    if (const std::optional<int> global = global_rank(rank)) global_ranks.push_back(*global);
  }
  const bool are_known = !ranks.empty() && global_ranks.size() == ranks.size();
  return concat(describe_ranks(ranks), of_group(),
                are_known ? concat(" (global ", describe_ranks(global_ranks), ")") : "");
}

std::string RankMap::name(int rank) const {
  const std::optional<int> global = global_rank(rank);
  return concat("rank ", rank, of_group(), " (",
                global ? concat("global rank ", *global, ", ") : "", describe_process(peer(rank)),
                ")");
}

RemoteError RankMap::loss_of(int rank) const {
  return RemoteError::peer(rank, name(rank), " ", kPeerIsGone);
}

bool RankMap::can_share_memory(int a, int b) const {
  return peer(a).host_identity == peer(b).host_identity && !peer(a).local_name.empty() &&
         !peer(b).local_name.empty();
}

bool RankMap::can_use_rdma(int a, int b) const {
  return peer(a).host_identity != peer(b).host_identity && peer(a).cards > 0 && peer(b).cards > 0;
}

int RankMap::ranks_in_this_process() const {
  int count = 0;
  for (int rank = 0; rank < group_.size; ++rank) {
    if (peer(rank).is_in_process_of(self())) ++count;
  }
  return count;
}

Topology RankMap::topology(int rails) const {
  std::map<std::string_view, int> first_ranks;
  std::vector<int> labels;
  for (int rank = 0; rank < group_.size; ++rank)
    labels.push_back(first_ranks.try_emplace(peer(rank).host_identity, rank).first->second);
  Topology topology{.hosts = Hosts(labels), .size = group_.size};
  int cores = kMaxRails;
  int descriptors = UINT8_MAX;
  int interfaces = topology.hosts.count() > 1 ? kMaxRails : 1;
  bool have_all_cards = true;
  for (int rank = 0; rank < group_.size; ++rank) {
    have_all_cards &= peer(rank).cards > 0;
    if (rank > 0 && !can_share_memory(rank, 0)) topology.has_sockets = true;
    cores = std::min<int>(cores, peer(rank).cores);
    descriptors = std::min<int>(descriptors, peer(rank).spare_descriptors);
    interfaces = std::clamp<int>(std::max(peer(rank).interfaces, peer(rank).cards), 1, interfaces);
  }
  topology.has_fabric = topology.has_sockets && have_all_cards;
  topology.is_oversubscribed = cores == 0;
  const int affordable = 1 + descriptors / std::clamp(group_.size - 1, 1, kUsualPeers);
  // Rails carry equal parts, so each interface or card gets as many.
  if (rails == 0) rails = std::max(std::min(cores, affordable) / interfaces, 1) * interfaces;
  if (group_.size > 1) topology.rails = rails;
  return topology;
}

Connector::Target RankMap::target(int rank, Purpose purpose, std::string body, int rail) const {
  return {routes_to(peer(rank), self(), rail),
          token(),
          {purpose, group_.rank, job_rank(rank), path_, std::move(body)}};
}

}  // namespace gloo_rocm
