#include "tests/gloo_rocm/plan/cost_model.h"

#include <algorithm>
#include <map>

namespace gloo_rocm {
namespace {

// What passes one way through a rank or a port.
struct Flow {
  std::int64_t bytes = 0;
  std::int64_t messages = 0;
  std::int64_t socket_messages = 0;

  void add(std::int64_t size, bool is_remote) {
    bytes += size;
    ++messages;
    socket_messages += is_remote ? 1 : 0;
  }
};

struct Duplex {
  Flow out;
  Flow in;

  std::int64_t wire_ns() const { return std::max(out.bytes, in.bytes) / kBytesPerNs; }
  std::int64_t rank_ns() const {
    return wire_ns() + std::max(out.socket_messages, in.socket_messages) * kSocketMessageNs;
  }
};

// Adds up one slice, host by host.
class SliceTotals {
 public:
  SliceTotals(const Hosts& hosts, std::int64_t block_bytes)
      : hosts_(hosts), block_bytes_(block_bytes) {}

  void add_host(const std::vector<int>& ranks, const std::vector<Plan>& plans) {
    std::map<int, Duplex> port_by_round;
    Duplex port;
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      Duplex whole;
      std::vector<int>& numbers = rounds_of_ranks_.emplace_back();
      for (const Round& round : plans[i].rounds) {
        if (round.sends.empty() && round.receives.empty()) continue;
        Duplex own;
        count(ranks[i], round, {&own, &whole}, {&port_by_round[round.number], &port});
        raise(rounds_[round.number].busy_ns, own.rank_ns());
        numbers.push_back(round.number);
      }
      raise(most_.messages, whole.out.messages);
      raise(most_.rank_bytes, whole.out.bytes);
      raise(most_.links, std::ssize(plans[i].peers()));
      raise(busiest_ns_, whole.rank_ns());
    }
    for (const auto& [number, traffic] : port_by_round) {
      raise(rounds_[number].busy_ns, traffic.wire_ns());
      if (traffic.out.messages + traffic.in.messages > 0) {
        rounds_[number].latency_ns = kNetworkLatencyNs;
      }
    }
    raise(most_.host_bytes, port.out.bytes);
    raise(busiest_ns_, port.wire_ns());
  }

  Cost total(const Tiling& tiling, std::int64_t bytes) const {
    // The last slice may be short.
    const auto slice_bytes = static_cast<std::int64_t>(tiling.slice(0).bytes);
    const auto in_all = [&](std::int64_t per_slice) {
      return bytes == 0 ? per_slice : per_slice * bytes / slice_bytes;
    };
    std::int64_t period_ns = busiest_ns_;
    for (const std::vector<int>& numbers : rounds_of_ranks_) {
      std::int64_t held_ns = 0;
      for (const int number : numbers) held_ns += rounds_.at(number).ns();
      raise(period_ns, held_ns / tiling.lanes());
    }
    Cost cost = most_;
    cost.rounds = std::ssize(rounds_);
    cost.slices = static_cast<std::int64_t>(tiling.slice_count());
    cost.messages *= cost.slices;
    cost.rank_bytes = in_all(cost.rank_bytes);
    cost.host_bytes = in_all(cost.host_bytes);
    cost.nanoseconds = in_all(period_ns) - period_ns;
    for (const auto& [number, time] : rounds_) cost.nanoseconds += time.ns();
    return cost;
  }

 private:
  using Counters = std::initializer_list<Duplex*>;

  struct RoundTime {
    std::int64_t latency_ns = kSharedMemoryLatencyNs;
    std::int64_t busy_ns = 0;

    std::int64_t ns() const { return latency_ns + busy_ns; }
  };

  static void raise(std::int64_t& most, std::int64_t value) { most = std::max(most, value); }

  void count(int rank, const Round& round, Counters of_rank, Counters of_port) const {
    const auto is_remote = [&](int peer) { return hosts_.host_of(peer) != hosts_.host_of(rank); };
    const auto add_to = [&](Flow Duplex::* direction, const Operand& operand, bool crosses) {
      const std::int64_t bytes = operand.width() * block_bytes_;
      for (Duplex* counter : of_rank) (counter->*direction).add(bytes, crosses);
      if (!crosses) return;
      for (Duplex* counter : of_port) (counter->*direction).add(bytes, crosses);
    };
    for (const auto& [peers, source] : round.sends) {
      for (const int peer : peers) {
        if (is_remote(peer)) add_to(&Duplex::out, source, true);
      }
      if (!std::ranges::all_of(peers, is_remote)) add_to(&Duplex::out, source, false);
    }
    for (const Receive& receive : round.receives) {
      add_to(&Duplex::in, receive.target, is_remote(receive.peer));
    }
  }

  const Hosts& hosts_;
  const std::int64_t block_bytes_;
  std::map<int, RoundTime> rounds_;  // By number.
  std::vector<std::vector<int>> rounds_of_ranks_;
  std::int64_t busiest_ns_ = 0;
  Cost most_;
};

}  // namespace

Cost cost_of(const CallTraits& traits, const Topology& topology) {
  const Hosts& hosts = topology.hosts;
  const Algorithm algorithm = choose_algorithm(traits, topology);
  const Hierarchy hierarchy = choose_hierarchy(traits, topology, algorithm);
  const auto plan_for = [&](int rank) {
    return make_plan(*find_algorithm(traits.collective, algorithm),
                     {{rank, topology.size}, 0, &hosts, hierarchy});
  };
  const Tiling tiling = choose_tiling(traits, topology, plan_for(0).shape);
  SliceTotals totals(hosts, static_cast<std::int64_t>(tiling.slice(0).block_bytes));

  // Where each rank has work for every other, the hosts of the first two teams stand for all.
  const bool are_alike = has_shares(traits.collective) && !has_root(traits.collective);
  for (int host = 0; host < hosts.count(); ++host) {
    if (are_alike && host >= (hierarchy.levels > 0 ? 2 * kLargestTeam : 2)) break;
    std::vector<Plan> plans;
    for (const int rank : hosts.ranks_on(host)) plans.push_back(plan_for(rank));
    totals.add_host(hosts.ranks_on(host), plans);
  }
  Cost cost = totals.total(tiling, static_cast<std::int64_t>(traits.bytes));
  cost.algorithm = algorithm;
  return cost;
}

}  // namespace gloo_rocm
