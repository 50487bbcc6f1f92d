#include "benchmarks/workload/operands.h"

#include <algorithm>
#include <utility>

namespace gloo_rocm::bench {

namespace {

// Uneven parts are in the ratio 1 : 2 : 0 : 1 : 2 : 0 and so on.
std::vector<std::uint64_t> divide(std::uint64_t total, int parts, bool is_uneven) {
  const auto weight_before = [=](int part) -> std::uint64_t {
    return is_uneven ? part + (part % 3 == 2 ? 1 : 0) : part;
  };
  const std::uint64_t all = weight_before(parts);
  const auto start = [=](int part) {
    return (total / all * weight_before(part)) + (total % all * weight_before(part) / all);
  };
  std::vector<std::uint64_t> counts(parts);
  for (int part = 0; part < parts; ++part) counts[part] = start(part + 1) - start(part);
  return counts;
}

Buffer slice(const Buffer& whole, std::uint64_t first, std::uint64_t count) {
  std::byte* data = static_cast<std::byte*>(whole.data()) + (first * size_of(whole.type()));
  const Buffer part(data, count, whole.type());
  return whole.is_on_device() ? part.on_device(whole.stream()) : part;
}

std::vector<Buffer> cut(const Buffer& whole, std::span<const std::uint64_t> counts) {
  std::vector<Buffer> parts;
  std::uint64_t first = 0;
  for (const std::uint64_t count : counts) {
    parts.push_back(slice(whole, first, count));
    first += count;
  }
  return parts;
}

class OperandLayout {
 public:
  OperandLayout(const Workload& work, int rank, std::size_t phase, std::span<const Buffer> memory)
      : work_(work), rank_(rank), phase_(phase) {
    const Collective call = work.collective;
    result_.input = memory.front();
    result_.output = work.in_place ? memory.front() : memory.back();
    if (takes_shares(call)) result_.counts = divide(work.count(), work.ranks, takes_counts(call));
    if (takes_tensors(call)) {
      result_.list = cut(memory.front(), divide(work.count(), work.tensors, false));
    }
    if (takes_replicas(call)) result_.list.assign(memory.begin(), memory.end());
  }

  Operands finish() && {
    const bool is_root = rank_ == work_.root;
    switch (plain_form(work_.collective)) {
      case Collective::allreduce: whole_buffers(true, true); break;
      case Collective::broadcast: whole_buffers(is_root, true); break;
      case Collective::reduce: whole_buffers(true, is_root); break;
      case Collective::allgather: share_to_whole(true); break;
      case Collective::gather: share_to_whole(is_root); break;
      case Collective::reduce_scatter: whole_to_share(true); break;
      case Collective::scatter: whole_to_share(is_root); break;
      case Collective::all_to_all: transpose(); break;
      case Collective::send_recv: message_from((rank_ + work_.ranks - 1) % work_.ranks); break;
      case Collective::ping_pong: message_from(rank_ ^ 1); break;
      case Collective::one_way: message_from(rank_ % 2 == 0 ? work_.ranks : rank_ - 1); break;
      default: break;
    }
    return std::move(result_);
  }

 private:
  Segment segment(const Buffer& buffer, int source, int share = 0) const {
    return {buffer, source, phase_ + (share * std::size_t{97})};
  }

  void give(const Buffer& buffer, int share = 0) {
    result_.inputs.push_back(segment(buffer, rank_, share));
  }

  void expect(const Buffer& buffer, int source, int share = 0) {
    result_.expected.push_back(segment(buffer, source, share));
  }

  int origin() const { return work_.reduces() ? kReduced : work_.root; }

  Buffer own_share(const Buffer& whole, const Buffer& apart) const {
    return work_.in_place ? cut(whole, result_.counts)[rank_]
                          : slice(apart, 0, result_.counts[rank_]);
  }

  void whole_buffers(bool gives, bool gets) {
    if (work_.collective == Collective::allreduce_replicas) {
      int source = rank_ * work_.replicas;
      for (const Buffer& replica : result_.list)
        result_.inputs.push_back(segment(replica, source++));
    } else if (gives) {
      give(result_.input);
    }
    if (takes_replicas(work_.collective)) {
      for (const Buffer& replica : result_.list) expect(replica, origin());
    } else if (gets) {
      expect(result_.output, origin());
    }
  }

  void share_to_whole(bool gets) {
    result_.input = own_share(result_.output, result_.input);
    give(result_.input);
    if (!gets) return;
    int from = 0;
    for (const Buffer& share : cut(result_.output, result_.counts)) expect(share, from++);
  }

  void whole_to_share(bool gives) {
    result_.output = own_share(result_.input, result_.output);
    expect(result_.output, origin(), rank_);
    if (gives) give_shares();
  }

  // Ranks a and b swap counts[(a + b) % ranks] elements. The count is the same in both directions,
  // as a call in place needs, and every rank has the same total.
  void transpose() {
    std::ranges::rotate(result_.counts, result_.counts.begin() + rank_);
    give_shares();
    int from = 0;
    for (const Buffer& share : cut(result_.output, result_.counts)) expect(share, from++, rank_);
  }

  void give_shares() {
    int to = 0;
    for (const Buffer& share : cut(result_.input, result_.counts)) give(share, to++);
  }

  // A `peer` outside the group means that this rank receives nothing.
  void message_from(int peer) {
    give(result_.input);
    if (peer < work_.ranks) expect(result_.output, peer);
  }

  const Workload& work_;
  int rank_;
  std::size_t phase_;
  Operands result_;
};

}  // namespace

std::vector<Operands> lay_out(const Workload& work, int job_rank, std::span<const Buffer> memory) {
  const std::size_t group = job_rank % work.groups;
  const std::size_t each = work.buffers_per_call();
  std::vector<Operands> calls(work.calls_at_once());
  for (std::size_t call = 0; call < calls.size(); ++call) {
    const std::size_t phase = 1009 * ((group * calls.size()) + call);
    calls[call] =
        OperandLayout(work, job_rank / work.groups, phase, memory.subspan(call * each, each))
            .finish();
  }
  return calls;
}

}  // namespace gloo_rocm::bench
