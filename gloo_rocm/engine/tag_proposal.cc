#include "gloo_rocm/engine/tag_proposal.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/engine/collectives.h"

namespace gloo_rocm {
namespace {

// No call has a signature with these bits.
constexpr std::uint64_t kNoSignature = ~std::uint64_t{0};

// A label has no room for the tag beside the header. So its first word is the sum of the tag and a
// hash of that word, which tells apart any two tags of calls that are otherwise alike.
Label label_with_tag(const CallHeader& header, std::uint64_t tag) {
  Label label = header.label();
  for (int round = 0; round < 2; ++round)
    label[0] = (label[0] ^ label[0] >> 32) * 0x9e3779b97f4a7c15U;
  label[0] += tag;
  return label;
}

}  // namespace

void TagProposal::begin(CollectiveCall& call) {
  call_ = &call;
  has_started_ = has_sent_ = false;
  if (!peers_.empty()) return;
  const std::vector<int> others = connections_.group().others();
  for (const int rank : others) peers_.push_back({.rank = rank});
  connections_.connect(Traffic::tagged_collectives, others,
                       std::max(call.timeout, connections_.timeout()));
}

bool TagProposal::try_to_start() {
  for (Peer& peer : peers_)
    peer = {peer.rank, connections_.links().to(Traffic::tagged_collectives, peer.rank)};
  if (std::ranges::find(peers_, nullptr, &Peer::links) != peers_.end()) return false;
  carries_data_ = queue_.try_to_add_tentatively(*call_);
  label_ = carries_data_ ? label_with_tag(call_->header, call_->tag)
                         : Label{call_->tag, kNoSignature, kNoSignature};
  return has_started_ = has_moved_ = true;
}

Progress TagProposal::advance() {
  has_moved_ = false;
  const auto unfinished = [this] { return has_moved_ ? Progress::some : Progress::none; };
  if (!has_started_ && !try_to_start()) return unfinished();
  has_sent_ = has_sent_ || send();
  if (!peek()) return unfinished();
  const bool is_accepted = std::ranges::all_of(
      peers_, [this](const Peer& peer) { return peer.envelope->label == label_; });
  if (is_accepted && std::exchange(carries_data_, false)) return Progress::done;
  if (!drop_frames() || !has_sent_) return unfinished();
  is_accepted ? queue_.add(*call_) : abandon();
  return Progress::done;
}

bool TagProposal::note(Progress progress) {
  has_moved_ |= progress != Progress::none;
  return progress == Progress::done;
}

bool TagProposal::send() {
  if (carries_data_) return note(queue_.send_first_round(label_));
  bool has_sent = true;
  for (Peer& peer : peers_) {
    if (!peer.is_sent)
      peer.is_sent = note(peer.links->send({&peer.rank, 1}, label_, peer.outgoing));
    has_sent &= peer.is_sent;
  }
  return has_sent;
}

bool TagProposal::peek() {
  bool has_all = true;
  for (Peer& peer : peers_) {
    if (peer.envelope) continue;
    peer.envelope = peer.links->peek(peer.rank);
    has_moved_ |= peer.envelope.has_value();
    has_all &= peer.envelope.has_value();
  }
  return has_all;
}

bool TagProposal::drop_frames() {
  bool has_all = true;
  for (Peer& peer : peers_) {
    if (peer.is_received) continue;
    const auto& [label, size] = *peer.envelope;
    if (size > Links::kLongestPeeked) throw LinkError(peer.rank, "sent a damaged message");
    dropped_.resize(std::max<std::size_t>(dropped_.size(), size));
    peer.incoming.data = dropped_.data();
    peer.incoming.size = size;
    peer.is_received = note(peer.links->receive(peer.rank, label, peer.incoming));
    has_all &= peer.is_received;
  }
  return has_all;
}

// A frame that has begun to arrive is not read until all have, so its link would end every sleep.
void TagProposal::watch(std::vector<pollfd>& events) {
  if (!has_started_) return;
  const bool has_seen_all =
      std::ranges::all_of(peers_, [](const Peer& peer) { return peer.envelope.has_value(); });
  for (const Peer& peer : peers_) {
    if (!carries_data_ && !peer.is_sent) peer.links->watch_send({&peer.rank, 1}, events);
    if (has_seen_all ? !peer.is_received : !peer.envelope)
      peer.links->watch_receive(peer.rank, events);
  }
}

std::vector<int> TagProposal::awaited() const {
  std::vector<int> ranks;
  for (const Peer& peer : peers_) {
    if (has_started_ ? !peer.envelope : peer.links == nullptr) ranks.push_back(peer.rank);
  }
  if (!ranks.empty()) return ranks;
  ranks = queue_.awaited();
  for (const Peer& peer : peers_) {
    if (!peer.is_received || (!carries_data_ && !peer.is_sent)) ranks.push_back(peer.rank);
  }
  return ranks;
}

void TagProposal::abandon() noexcept {
  if (std::exchange(carries_data_, false)) queue_.take_back();
}

}  // namespace gloo_rocm
