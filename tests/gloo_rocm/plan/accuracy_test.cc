// How far the reductions that the library chooses for 8- and 16-bit floats are from the truth. The
// checker bounds their roundings, and the kernels then compute what the checker has followed.

#include <cmath>
#include <functional>
#include <random>

#include <gtest/gtest.h>

#include "gloo_rocm/core/task.h"
#include "gloo_rocm/float16.h"
#include "gloo_rocm/float8.h"
#include "gloo_rocm/reduce/cpu.h"
#include "gloo_rocm/submit.h"
#include "support/text.h"
#include "tests/gloo_rocm/plan/groups.h"
#include "tests/gloo_rocm/plan/trial.h"

namespace gloo_rocm {
namespace {

constexpr std::size_t kElements = 1024;

template <class T>
using Inputs = std::vector<std::vector<T>>;

template <class T>
std::vector<T> evaluate(const Tree& tree, const Arithmetic& arithmetic, const Inputs<T>& inputs) {
  if (tree.terms.empty()) return inputs[tree.rank];
  Inputs<T> terms;
  std::vector<const std::byte*> sources;
  for (const Tree& term : tree.terms) {
    terms.push_back(evaluate(term, arithmetic, inputs));
    sources.push_back(reinterpret_cast<const std::byte*>(terms.back().data()));
  }
  std::vector<T> result(kElements);
  const auto [op, scaling] = arithmetic.kernel_for({{}, {}, tree.is_last, tree.inputs});
  find_cpu_kernel(arithmetic.type, op)(reinterpret_cast<std::byte*>(result.data()), sources.data(),
                                       static_cast<int>(sources.size()), kElements * sizeof(T),
                                       scaling);
  return result;
}

// A reduction of normally distributed inputs, and the error of its result if that is rounded once.
template <class T>
class Sample {
 public:
  Sample(int size, ReduceOp op, double factor, double mean, double deviation)
      : arithmetic_{data_type_of<T>(), op, size, factor}, exact_(kElements) {
    std::minstd_rand random(size);
    std::normal_distribution<double> normal(mean, deviation);
    while (std::ssize(inputs_) < size) {
      std::vector<T>& input = inputs_.emplace_back();
      for (double& exact : exact_) {
        const float value = input.emplace_back(static_cast<float>(normal(random)));
        exact += value * (op == ReduceOp::average ? 1.0 / size : factor);
      }
    }
    std::vector<T> once;
    for (const double exact : exact_) once.emplace_back(static_cast<float>(exact));
    least_error_ = error_of(once);
    name_ = concat(name_of(arithmetic_.type), " ", name_of(op), " of ",
                   testing::PrintToString(std::pair(mean, deviation)));
  }

  void operator()(const Tree& tree) const {
    EXPECT_LE(error_of(evaluate(tree, arithmetic_, inputs_)) / least_error_, 2) << name_;
  }

 private:
  double error_of(const std::vector<T>& results) const {
    double squares = 0;
    for (std::size_t i = 0; i < kElements; ++i)
      squares += std::pow(static_cast<float>(results[i]) - exact_[i], 2);
    return std::sqrt(squares / kElements);
  }

  Arithmetic arithmetic_;
  Inputs<T> inputs_;
  std::vector<double> exact_;
  double least_error_;
  std::string name_;
};

// Averages of large inputs have sums beyond the type, and those of small inputs have shares below
// it.
std::vector<std::function<void(const Tree&)>> samples_for(int size) {
  using enum ReduceOp;
  return {Sample<BFloat16>(size, sum, 1, 0, 1),
          Sample<BFloat16>(size, sum, 1, 1, 1),
          Sample<BFloat16>(size, average, 1, 0, 1),
          Sample<Float16>(size, sum, 1, 0.1, 1),
          Sample<Float16>(size, average, 1, 30000, 5000),
          Sample<Float16>(size, average, 1, 0, 1e-5),
          Sample<Float16>(size, scaled_sum, 1.0 / size, 30000, 5000),
          Sample<Float16>(size, scaled_sum, 100, 0, 1e-6),
          Sample<Float8E4M3>(size, sum, 1, 0, 1),
          Sample<Float8E4M3>(size, average, 1, 0, 1),
          Sample<Float8E4M3>(size, average, 1, 200, 100),
          Sample<Float8E5M2>(size, sum, 1, 0, 1),
          Sample<Float8E5M2Fnuz>(size, scaled_sum, 0.01, 0, 1)};
}

class EveryAlgorithmForNarrowFloats : public testing::TestWithParam<int> {};

TEST_P(EveryAlgorithmForNarrowFloats, RoundsThreeTimesAtMostAndStaysWithinTwiceTheLeastRms) {
  const int size = GetParam();
  const auto samples = samples_for(size);
  for (const auto& [name, hosts] : host_layouts(size)) {
    const Topology topology{hosts, size, true};
    for (const Collective collective : enumerators<Collective>()) {
      if (!has_operator(collective)) continue;
      std::set<std::pair<Algorithm, Hierarchy>> choices;
      for (const std::size_t bytes : call_sizes()) {
        const CallTraits traits{
            .collective = collective,
            .bytes = bytes,
            .loosest_default = loosest_default(DataType::bfloat16, ReduceOp::sum)};
        const Algorithm algorithm = choose_algorithm(traits, topology);
        choices.emplace(algorithm, choose_hierarchy(traits, topology, algorithm));
      }
      for (const auto& [algorithm, hierarchy] : choices) {
        SCOPED_TRACE(concat(name_of(collective), " ", name_of(algorithm), ", ", name));
        Goal goal{*find_algorithm(collective, algorithm), size, 0, &hosts, hierarchy};
        if (goal.entry.order == Order::by_rank) continue;
        goal.most_roundings = hosts.is_hierarchical() ? 3 : 2;
        const Tree tree = reduction_of(plans_of(goal), goal);
        for (const auto& sample : samples) sample(tree);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, EveryAlgorithmForNarrowFloats,
                         testing::Values(6, 17, 32, 64, 127, 300, 1021, 1024),
                         testing::PrintToStringParamName());

TEST(NarrowFloats, AreMultipliedInOnePassAndTheirReplicasLeaveTwoRoundings) {
  const Topology topology{hosts_of(64, 2), 64, true};
  for (const std::size_t bytes : call_sizes()) {
    CallTraits traits{.bytes = bytes,
                      .loosest_default = loosest_default(DataType::float16, ReduceOp::product)};
    EXPECT_EQ(find_algorithm(traits.collective, choose_algorithm(traits, topology))->order,
              Order::by_rank);
    traits.loosest_default = loosest_default(DataType::float16, ReduceOp::sum);
    traits.has_replicas = true;
    const Algorithm algorithm = choose_algorithm(traits, topology);
    EXPECT_EQ(check_goal({.entry = *find_algorithm(traits.collective, algorithm),
                          .size = topology.size,
                          .hosts = &topology.hosts,
                          .hierarchy = choose_hierarchy(traits, topology, algorithm),
                          .most_roundings = 2}),
              "");
  }
}

}  // namespace
}  // namespace gloo_rocm
