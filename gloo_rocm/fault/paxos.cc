#include "gloo_rocm/fault/paxos.h"

#include <algorithm>
#include <functional>

#include "gloo_rocm/core/settings.h"
#include "support/remote_error.h"

namespace gloo_rocm {

void Proposal::write(WireWriter& writer) const {
  write_ranks(writer.put(ballot), members);
}

Proposal Proposal::read(WireReader& reader) {
  Proposal proposal{reader.get<std::uint64_t>(), read_ranks(reader, kMaxRanks)};
  if (std::ranges::adjacent_find(proposal.members, std::greater_equal()) != proposal.members.end())
    throw ConnectionError("a proposal's members are out of order");
  return proposal;
}

void AgreementRequest::write(WireWriter& writer) const {
  proposal.write(writer.put(kind));
  writer.put<std::int64_t>(patience.timeout.count()).put<std::int64_t>(patience.silence.count());
  write_ranks(writer, patience.late);
}

AgreementRequest AgreementRequest::read(WireReader& reader) {
  AgreementRequest request;
  request.kind = reader.get<Kind>();
  request.proposal = Proposal::read(reader);
  request.patience.timeout = std::chrono::milliseconds(reader.get<std::int64_t>());
  request.patience.silence = std::chrono::milliseconds(reader.get<std::int64_t>());
  request.patience.late = read_ranks(reader, kMaxRanks);
  return request;
}

void AcceptorState::write(WireWriter& writer) const {
  accepted.write(writer.put(standing).put(has_entered).put(can_lead).put(is_decided).put(promised));
  write_ranks(writer, lost);
  write_ranks(writer, lost_without_vote);
}

AcceptorState AcceptorState::read(WireReader& reader) {
  return {reader.get<Standing>(),
          reader.get<bool>(),
          reader.get<bool>(),
          reader.get<bool>(),
          reader.get<std::uint64_t>(),
          Proposal::read(reader),
          read_ranks(reader, kMaxRanks),
          read_ranks(reader, kMaxRanks)};
}

void AcceptorState::consider(const Proposal& proposal) {
  if (is_decided || proposal.ballot < promised) return;
  promised = proposal.ballot;
  if (!proposal.members.empty()) accepted = proposal;
}

// Word of a decision may outlive all ranks that knew it. A later ballot then counts those ranks
// out, and may decide on other members. It cannot do so unless this acceptor accepts them.
void AcceptorState::learn(const Proposal& decision) {
  if (decision.members.empty()) return;
  if (is_decided || (accepted.ballot > decision.ballot && accepted.members != decision.members))
    return;
  is_decided = true;
  accepted = decision;
}

void QuorumFailure::write(WireWriter& writer) const {
  write_ranks(writer, missing);
  writer.put(cause);
}

QuorumFailure QuorumFailure::read(WireReader& reader) {
  return {read_ranks(reader, kMaxRanks), reader.get_string()};
}

}  // namespace gloo_rocm
