#include "tests/gloo_rocm/oracle.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "gloo_rocm/reduce/rules.h"

namespace gloo_rocm {
namespace {

using reference::Bytes;

// It is prime, so no slice or power of two maps a sequence onto itself.
constexpr std::size_t kPeriod = 2053;

// The custom operators work on bytes, so they fit every type. One is not even associative.
void mix(bool is_commutative, void* total, const void* next, std::size_t bytes) {
  auto* left = static_cast<std::uint8_t*>(total);
  const auto* right = static_cast<const std::uint8_t*>(next);
  for (std::size_t i = 0; i < bytes; ++i)
    left[i] = static_cast<std::uint8_t>((is_commutative ? 1 : 3) * left[i] + right[i]);
}

double factor_for(bool may_round) {
  return may_round ? 0.3 : 0.5;
}

Reduction reduction_for(const Scenario& scenario, bool is_ordered) {
  if (scenario.op == ReduceOp::scaled_sum) return Reduction::scaled_sum(factor_for(is_ordered));
  if (scenario.op != ReduceOp::custom) return scenario.op;
  const auto function = [size = size_of(scenario.type), is_commutative = scenario.is_commutative](
                            void* total, const void* next, std::size_t count) {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(total) % size, 0);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(next) % size, 0);
    mix(is_commutative, total, next, count * size);
  };
  return Reduction::custom(function, scenario.is_commutative);
}

// The elements that rank `from` has for rank `to`. In place, an all-to-all must receive as much
// from a rank as it sends to that rank.
std::size_t share_count(const Scenario& scenario, int size, int turn, int from, int to) {
  const std::size_t most = scenario.count;
  if (scenario.form != Form::uneven) return most;
  const std::array counts{most, most / 97, std::size_t{0}, most / 3,
                          std::min<std::size_t>(most, 1)};
  return counts[(turn + to + from * (scenario.in_place == kNoRanks ? 2 : 1)) % size %
                counts.size()];
}

}  // namespace

void Piece::copy_to(std::byte* target) const {
  std::size_t from = start * size_of(type) % period->size();
  for (std::size_t left = bytes(); left > 0; from = 0) {
    const std::size_t step = std::min(left, period->size() - from);
    target = std::copy_n(period->data() + from, step, target);
    left -= step;
  }
}

// What docs/arithmetic.md promises.
bool Oracle::is_ordered(const Scenario& scenario) const {
  if (scenario.algorithm == Algorithm::hierarchical)
    return !config_.is_layered && config_.size <= 16;
  if (scenario.algorithm != Algorithm::automatic)
    return find_algorithm(scenario.collective, scenario.algorithm)->order == Order::by_rank;
  return config_.is_always_ordered || (!config_.is_layered && config_.size <= 16);
}

// Input number `index` of the `total` that are reduced.
Bytes Oracle::input(const Key& key, int index, int total) {
  if (key.values == Values::rounding) return reference::random_elements(key.type, kPeriod, index);
  if (key.values == Values::any_bytes) {
    // With so many set bits, there are NaNs of all kinds in every floating-point type.
    std::mt19937 random(index);
    Bytes bytes(kPeriod * size_of(key.type));
    for (std::byte& byte : bytes)
      byte = static_cast<std::byte>(random() % 4 == 0 ? 0xff : random());
    return bytes;
  }
  Bytes bytes = reference::small_elements(key.type, kPeriod, index);
  if (size_of(key.type) == 1 && key.op != ReduceOp::product) {
    // An 8-bit float holds whole numbers only up to 8, so at most 8 inputs are nonzero at an index.
    for (std::size_t i = 0; i < kPeriod; ++i) {
      if ((i + index) % total >= 8) bytes[i] = std::byte{0};
    }
  }
  if (key.op != ReduceOp::average) return bytes;
  // The average of a rank's replicas is rounded, so it has to be a whole number.
  return reference::reduce(key.type, ReduceOp::scaled_sum, {bytes}, key.replicas[0]);
}

const Oracle::Periods& Oracle::periods(const Scenario& scenario, DataType type, int turn) {
  const bool reduces = has_operator(scenario.collective);
  const bool folds = scenario.form == Form::replicas;
  Key key{type,
          reduces ? scenario.op : ReduceOp::sum,
          scenario.is_commutative,
          folds,
          Values::any_bytes,
          std::vector(config_.size, 1)};
  if (reduces && key.op != ReduceOp::custom) {
    // If the order of the reduction is unspecified and could change the rounding, use exact values.
    const bool rounds = is_floating(type) && key.op != ReduceOp::min && key.op != ReduceOp::max;
    key.values = rounds && !is_ordered(scenario) ? Values::exact : Values::rounding;
  }
  for (int rank = 0; folds && rank < config_.size; ++rank) {
    key.replicas[rank] =
        key.op == ReduceOp::average ? scenario.replicas : 1 + (rank + turn) % scenario.replicas;
  }
  const auto [entry, is_new] = known_.try_emplace(key);
  Periods& periods = entry->second;
  if (!is_new) return periods;

  const int total = std::accumulate(key.replicas.begin(), key.replicas.end(), 0);
  int index = 0;
  for (const int replicas : key.replicas) {
    std::vector<Bytes>& own = periods.inputs.emplace_back();
    while (std::ssize(own) < replicas) own.push_back(input(key, index++, total));
  }
  if (!reduces) return periods;

  const auto reduce = [&](ReduceOp op, const std::vector<Bytes>& inputs) {
    if (op != ReduceOp::custom)
      return reference::reduce(type, op, inputs, factor_for(key.values == Values::rounding));
    Bytes result = inputs.front();
    for (std::size_t i = 1; i < inputs.size(); ++i)
      mix(key.is_commutative, result.data(), inputs[i].data(), result.size());
    return result;
  };
  // A rank reduces its replicas first, and scales as it does so.
  std::vector<Bytes> by_rank;
  for (const auto& own : periods.inputs) by_rank.push_back(folds ? reduce(key.op, own) : own[0]);
  periods.result =
      reduce(folds && key.op == ReduceOp::scaled_sum ? ReduceOp::sum : key.op, by_rank);
  return periods;
}

RankData Oracle::data_for(const Scenario& scenario, int turn, int rank) {
  const int size = config_.size;
  const int root = scenario.root;
  const bool reduces = has_operator(scenario.collective);
  RankData result{{}, {}, reduction_for(scenario, is_ordered(scenario))};

  // No two pieces of a call start alike, nor do two calls in a row, so stale data shows.
  const auto piece = [turn](const Bytes& period, DataType type, std::size_t index,
                            std::size_t count) {
    return Piece{&period, type, std::size_t{131} * turn + 97 * index, count};
  };
  if (!has_shares(scenario.collective)) {
    std::vector<Scenario::Tensor> tensors{{scenario.type, scenario.count}};
    if (scenario.form == Form::fused) tensors = scenario.tensors;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const auto [type, count] = tensors[i];
      const Periods& data = periods(scenario, type, turn);
      for (const Bytes& replica : data.inputs[rank]) {
        result.inputs.push_back(piece(replica, type, i, count));
        result.outputs.push_back(
            piece(reduces ? data.result : data.inputs.at(root)[0], type, i, count));
      }
    }
    return result;
  }

  const Periods& data = periods(scenario, scenario.type, turn);
  const bool is_exchange = scenario.collective == Collective::all_to_all;
  const auto share = [&](const Bytes& period, int from, int index) {
    return piece(period, scenario.type, index,
                 share_count(scenario, size, turn, is_exchange ? from : 0, index));
  };
  const auto given = [&](int from, int index) {
    return share(data.inputs.at(from)[0], from, index);
  };
  if (scenario.collective == Collective::allgather || scenario.collective == Collective::gather) {
    result.inputs = {given(rank, rank)};
    for (int peer = 0; peer < size; ++peer) result.outputs.push_back(given(peer, peer));
    return result;
  }
  for (int peer = 0; peer < size; ++peer) {
    result.inputs.push_back(given(rank, peer));
    if (is_exchange) result.outputs.push_back(given(peer, rank));
  }
  if (!is_exchange) result.outputs = {reduces ? share(data.result, 0, rank) : given(root, rank)};
  return result;
}

}  // namespace gloo_rocm
