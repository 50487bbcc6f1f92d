// The lists of scenarios.

#include "tests/gloo_rocm/scenario.h"

#include <algorithm>
#include <array>
#include <random>

#include "gloo_rocm/reduce/rules.h"
#include "support/names.h"

namespace gloo_rocm {
namespace {

std::vector<Form> forms_of(Collective collective) {
  if (collective <= Collective::broadcast) return {Form::plain, Form::fused, Form::replicas};
  if (has_shares(collective)) return {Form::plain, Form::uneven};
  return {Form::plain};
}

bool takes_type(const Scenario& scenario, DataType type) {
  const ReduceOp op = scenario.op;
  if (why_undefined(type, op) != nullptr) return false;
  // A custom function is not told the type.
  if (op == ReduceOp::custom && type != scenario.type) return false;
  const bool is_integer_mean = op == ReduceOp::average && !is_floating(type);
  if (is_integer_mean && scenario.form == Form::replicas && scenario.replicas > 1) return false;
  if (scenario.algorithm == Algorithm::automatic) return true;

  const AlgorithmEntry& entry = *find_algorithm(scenario.collective, scenario.algorithm);
  if (entry.needs_equal_shares && scenario.form == Form::uneven) return false;
  if (is_integer_mean || (op == ReduceOp::custom && !scenario.is_commutative))
    return entry.order == Order::by_rank;
  return entry.order != Order::any || (op != ReduceOp::average && op != ReduceOp::scaled_sum);
}

// Adds `scenario` if the library accepts it. A fused call gets tensors of the scenario's type among
// tensors of other types.
void add_if_valid(std::vector<Scenario>& scenarios, Scenario scenario) {
  if (!takes_type(scenario, scenario.type)) return;
  if (scenario.form == Form::fused) {
    const DataType type = scenario.type;
    const std::size_t count = scenario.count;
    scenario.tensors = {{DataType::int8, count % 7},    {type, count},
                        {DataType::float64, count % 5}, {type, 0},
                        {DataType::int8, count % 11},   {type, count / 3}};
    std::erase_if(scenario.tensors,
                  [&](const auto& tensor) { return !takes_type(scenario, tensor.type); });
  }
  scenarios.push_back(std::move(scenario));
}

// Varies the root and the sets of ranks with `turn`, so that a list covers these too.
Scenario varied(Scenario scenario, std::size_t turn, int size) {
  constexpr std::array kSets{kNoRanks, kOddRanks, kAllRanks, kNoRanks, ~kOddRanks};
  scenario.root = static_cast<int>(turn % size);
  scenario.asynchronous = kSets[turn % kSets.size()];
  scenario.separate = kSets[turn % 3];
  return scenario;
}

}  // namespace

std::vector<Scenario> every_algorithm(int size, const std::vector<std::size_t>& counts,
                                      const std::vector<RankSet>& in_place) {
  std::vector<Scenario> scenarios;
  const auto add = [&](Scenario scenario) {
    scenario.type = DataType::float32;
    add_if_valid(scenarios, varied(std::move(scenario), scenarios.size(), size));
  };
  for (const std::size_t count : counts) {
    for (const AlgorithmEntry& entry : algorithm_entries()) {
      if (entry.collective == Collective::barrier) continue;
      for (const Form form : {Form::plain, Form::uneven}) {
        if (form == Form::uneven && !has_shares(entry.collective)) continue;
        for (const RankSet ranks : in_place) {
          add({.collective = entry.collective,
               .form = form,
               .algorithm = entry.algorithm,
               .count = count,
               .in_place = ranks});
        }
      }
    }
    for (const Collective collective : {Collective::allreduce, Collective::broadcast}) {
      for (const Form form : {Form::fused, Form::replicas})
        add({.collective = collective, .form = form, .count = count});
    }
  }
  return scenarios;
}

std::vector<Scenario> large_calls(int size, std::size_t bytes) {
  const auto large = [&](Collective collective, Form form, Algorithm algorithm) {
    return Scenario{.collective = collective,
                    .form = form,
                    .algorithm = algorithm,
                    .type = DataType::int64,
                    .count = bytes / 8 / (has_shares(collective) ? size : 1) + 1,
                    .replicas = 2,
                    .in_place = ~kOddRanks,
                    .shift = 8};
  };
  return {large(Collective::allreduce, Form::plain, Algorithm::automatic),
          large(Collective::allreduce, Form::plain, Algorithm::direct),
          large(Collective::allreduce, Form::plain, Algorithm::ring),
          large(Collective::allreduce, Form::plain, Algorithm::bruck),
          large(Collective::allreduce, Form::replicas, Algorithm::automatic),
          large(Collective::broadcast, Form::plain, Algorithm::ring),
          large(Collective::reduce, Form::plain, Algorithm::tree),
          large(Collective::allgather, Form::uneven, Algorithm::ring),
          large(Collective::reduce_scatter, Form::uneven, Algorithm::direct),
          large(Collective::all_to_all, Form::uneven, Algorithm::direct),
          large(Collective::gather, Form::uneven, Algorithm::direct),
          large(Collective::scatter, Form::uneven, Algorithm::direct)};
}

std::vector<Scenario> every_reduction(const Scenario& model) {
  std::vector<Scenario> scenarios;
  Scenario scenario = model;
  for (const DataType type : enumerators<DataType>()) {
    for (const ReduceOp op : enumerators<ReduceOp>()) {
      scenario.type = type;
      scenario.op = op;
      if (op != ReduceOp::custom) add_if_valid(scenarios, scenario);
    }
  }
  return scenarios;
}

std::vector<Scenario> every_reduction_in_other_forms() {
  std::vector<Scenario> scenarios;
  for (const Scenario& model : {
           Scenario{.form = Form::fused, .count = 301},
           Scenario{.form = Form::replicas, .count = 301, .replicas = 3},
           Scenario{.collective = Collective::reduce, .count = 301, .root = 1},
           Scenario{.collective = Collective::reduce_scatter, .form = Form::uneven, .count = 301},
       }) {
    std::ranges::copy(every_reduction(model), std::back_inserter(scenarios));
  }
  return scenarios;
}

std::vector<Scenario> every_custom_reduction(const Scenario& model) {
  std::vector<Scenario> scenarios;
  Scenario scenario = model;
  scenario.op = ReduceOp::custom;
  for (const DataType type : enumerators<DataType>()) {
    for (const bool is_commutative : {false, true}) {
      scenario.type = type;
      scenario.is_commutative = is_commutative;
      add_if_valid(scenarios, scenario);
    }
  }
  return scenarios;
}

std::vector<Scenario> every_move(int size, std::size_t count) {
  std::vector<Scenario> scenarios;
  for (const Collective collective : enumerators<Collective>()) {
    if (has_operator(collective) || collective == Collective::barrier) continue;
    for (const Form form : forms_of(collective)) {
      for (const DataType type : enumerators<DataType>()) {
        const Scenario scenario{.collective = collective,
                                .form = form,
                                .type = type,
                                .count = count,
                                .in_place = kOddRanks};
        add_if_valid(scenarios, varied(scenario, scenarios.size(), size));
      }
    }
  }
  return scenarios;
}

std::vector<Scenario> large_fusions(int size) {
  constexpr std::size_t kFloatsTooManyToPack = 64 << 10;
  constexpr std::array kTypes{DataType::bfloat16, DataType::int8, DataType::float32,
                              DataType::complex128, DataType::int64};
  std::vector<Scenario::Tensor> tensors{{DataType::float32, kFloatsTooManyToPack},
                                        {DataType::float16, 9}};
  for (std::size_t i = 0; i < 300; ++i) {
    tensors.push_back({kTypes[i % kTypes.size()], i * i % 41});
    if (i % 17 == 0) tensors.push_back({DataType::float32, kFloatsTooManyToPack - 1 - i});
    if (i == 150) tensors.push_back({DataType::bfloat16, 300'001});
  }
  return {{.form = Form::fused, .tensors = tensors, .asynchronous = kOddRanks},
          {.form = Form::fused, .op = ReduceOp::average, .tensors = tensors, .shift = 1},
          {.form = Form::fused},
          {.collective = Collective::broadcast,
           .form = Form::fused,
           .tensors = tensors,
           .root = size - 1,
           .shift = 3}};
}

std::vector<Scenario> random_scenarios(int size, int how_many, std::uint64_t seed, Memory memory) {
  std::mt19937_64 random(seed);
  const auto pick = [&random](const auto& choices) { return choices[random() % choices.size()]; };
  const auto ranks = [&] { return pick(std::array{kNoRanks, kAllRanks, RankSet(random())}); };
  std::vector<Scenario> scenarios;
  while (std::ssize(scenarios) < how_many) {
    const AlgorithmEntry entry = pick(algorithm_entries());
    const std::size_t magnitude = std::size_t{2} << random() % 16;
    const Scenario scenario{
        .collective = entry.collective,
        .form = pick(forms_of(entry.collective)),
        .algorithm = random() % 3 == 0 ? Algorithm::automatic : entry.algorithm,
        .type = pick(enumerators<DataType>()),
        .op = has_operator(entry.collective) ? pick(enumerators<ReduceOp>()) : ReduceOp::sum,
        .is_commutative = random() % 2 == 0,
        .count = random() % magnitude / (has_shares(entry.collective) ? (size + 1) / 2 : 1),
        .replicas = static_cast<int>(1 + random() % 4),
        .root = static_cast<int>(random() % size),
        .in_place = ranks(),
        .asynchronous = ranks(),
        .separate = ranks(),
        .shift = random() % 17};
    // The reference has no complex numbers of which more than 20 have an exact product.
    const int inputs = size * (scenario.form == Form::replicas ? scenario.replicas : 1);
    if (is_complex(scenario.type) && scenario.op == ReduceOp::product && inputs > 20) continue;
    if (scenario.op == ReduceOp::custom && memory == Memory::device) continue;
    // A barrier has no values, so a few will do.
    if (entry.collective == Collective::barrier && random() % 4 != 0) continue;
    add_if_valid(scenarios, scenario);
  }
  return scenarios;
}

}  // namespace gloo_rocm
