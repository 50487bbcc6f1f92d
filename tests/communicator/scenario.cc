#include "tests/communicator/scenario.h"

#include <algorithm>
#include <map>
#include <random>
#include <tuple>

#include "gloo_rocm/reduce/rules.h"
#include "support/names.h"
#include "support/text.h"
#include "tests/ranks.h"

namespace gloo_rocm {
namespace {

using reference::Bytes;

class HostMemory final : public TestMemory {
 public:
  explicit HostMemory(Bytes bytes) : bytes_(std::move(bytes)) {}
  Buffer view(std::size_t offset, std::size_t count, DataType type) override {
    return {bytes_.data() + offset, count, type};
  }
  Bytes read() override { return bytes_; }

 private:
  Bytes bytes_;
};

struct Data {
  std::vector<Bytes> inputs;
  Bytes result;
};

bool is_ordered(const Scenario& scenario, int size, bool is_always_ordered) {
  return scenario.algorithm == Algorithm::automatic
             ? size <= 16 || is_always_ordered || scenario.op == ReduceOp::average
             : find_recipe(scenario.collective, scenario.algorithm)->order == Order::by_rank;
}

// Unordered algorithms get data whose sum is the same in any order.
Data data_for(const Scenario& scenario, int size, bool is_ordered) {
  const auto make = is_ordered ? reference::random_elements : reference::small_elements;
  Data data;
  for (int rank = 0; rank < size; ++rank)
    data.inputs.push_back(make(scenario.type, scenario.count, rank));
  data.result = scenario.collective == Collective::broadcast
                    ? data.inputs[scenario.root]
                    : reference::reduce(scenario.type, scenario.op, data.inputs);
  return data;
}

Bytes framed(const Bytes& bytes, std::size_t offset) {
  Bytes all(offset + bytes.size() + 64, std::byte{0xa5});
  std::copy(bytes.begin(), bytes.end(), all.data() + offset);
  return all;
}

void play_one(Communicator& comm, const Scenario& scenario, const Data& data,
              const Upload& upload) {
  const auto& [collective, algorithm, type, op, count, root, is_in_place, shift] = scenario;
  SCOPED_TRACE(concat(name_of(collective), " by ", name_of(algorithm), ", ", name_of(type), " x ",
                      count, ", ", name_of(op), ", root ", root, is_in_place ? ", in place" : "",
                      ", shift ", shift, ", rank ", comm.rank(), " of ", comm.size()));
  const Bytes& mine = data.inputs[comm.rank()];
  const std::size_t offset = 64 + shift * (comm.rank() + 1);
  const auto target = upload(framed(is_in_place ? mine : Bytes(mine.size()), offset));
  const auto source = is_in_place ? nullptr : upload(framed(mine, 64));
  const Buffer output = target->view(offset, count, type);
  const ConstBuffer input = is_in_place ? output : source->view(64, count, type);

  if (collective == Collective::allreduce) {
    comm.allreduce(input, output, op, {.algorithm = algorithm});
  } else {
    comm.broadcast(input, output, root, {.algorithm = algorithm});
  }
  EXPECT_TRUE(
      reference::same_elements(DataType::uint8, target->read(), framed(data.result, offset)));
  if (!is_in_place) {
    EXPECT_TRUE(reference::same_elements(DataType::uint8, source->read(), framed(mine, 64)));
  }
  EXPECT_TRUE(algorithm == Algorithm::automatic || comm.last_algorithm() == algorithm);
}

}  // namespace

std::unique_ptr<TestMemory> in_host_memory(const Bytes& bytes) {
  return std::make_unique<HostMemory>(bytes);
}

void play(const std::vector<Scenario>& scenarios, int size, const Options& options,
          const Upload& upload) {
  // The reference is slow, so scenarios that differ in nothing that it depends on share its work.
  std::map<std::tuple<int, DataType, ReduceOp, std::size_t, bool>, Data> known;
  std::vector<const Data*> data;
  for (const Scenario& scenario : scenarios) {
    const bool ordered = is_ordered(scenario, size, options.ordered.value_or(false));
    const int root = scenario.collective == Collective::broadcast ? scenario.root : -1;
    const auto [entry, is_new] =
        known.try_emplace({root, scenario.type, scenario.op, scenario.count, ordered});
    if (is_new) entry->second = data_for(scenario, size, ordered);
    data.push_back(&entry->second);
  }
  run_ranks(size, options, [&](Communicator& comm) {
    for (std::size_t i = 0; i < scenarios.size(); ++i)
      play_one(comm, scenarios[i], *data[i], upload);
  });
}

std::vector<Scenario> every_algorithm(int size, const std::vector<std::size_t>& counts) {
  std::vector<Scenario> scenarios;
  for (const Recipe& recipe : recipes()) {
    if (recipe.collective > Collective::broadcast) continue;
    for (const std::size_t count : counts) {
      for (const bool is_in_place : {true, false}) {
        scenarios.push_back({.collective = recipe.collective,
                             .algorithm = recipe.algorithm,
                             .type = DataType::float32,
                             .count = count,
                             .root = static_cast<int>(scenarios.size() % size),
                             .is_in_place = is_in_place});
      }
    }
  }
  return scenarios;
}

std::vector<Scenario> every_reduction(std::size_t count) {
  std::vector<Scenario> scenarios;
  for (const DataType type : enumerators<DataType>()) {
    for (const ReduceOp op : enumerators<ReduceOp>()) {
      if (op < ReduceOp::scaled_sum && why_undefined(type, op) == nullptr)
        scenarios.push_back({.type = type, .op = op, .count = count});
    }
  }
  return scenarios;
}

std::vector<Scenario> random_scenarios(int size, int how_many, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto pick = [&random](const auto& choices) { return choices[random() % choices.size()]; };
  std::vector<Scenario> scenarios;
  while (std::ssize(scenarios) < how_many) {
    const Recipe recipe = pick(recipes());
    const ReduceOp op = pick(enumerators<ReduceOp>());
    if (recipe.collective > Collective::broadcast || op > ReduceOp::average) continue;
    if (op == ReduceOp::average && recipe.order != Order::by_rank) continue;
    const std::size_t magnitude = std::size_t{2} << random() % 16;
    scenarios.push_back({.collective = recipe.collective,
                         .algorithm = random() % 3 == 0 ? Algorithm::automatic : recipe.algorithm,
                         .type = pick(enumerators<DataType>()),
                         .op = op,
                         .count = random() % magnitude,
                         .root = static_cast<int>(random() % size),
                         .is_in_place = random() % 2 == 0,
                         .shift = random() % 17});
    if (scenarios.back().type > DataType::float64) scenarios.pop_back();
  }
  return scenarios;
}

}  // namespace gloo_rocm
