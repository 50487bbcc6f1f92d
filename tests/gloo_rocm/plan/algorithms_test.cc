// Runs the checker on every algorithm, in groups of every kind.

#include <algorithm>

#include <gtest/gtest.h>

#include "support/text.h"
#include "tests/gloo_rocm/plan/groups.h"
#include "tests/gloo_rocm/plan/trial.h"

namespace gloo_rocm {
namespace {

// Whether each rank's plan has about as many operands as there are ranks.
bool has_long_plans(const AlgorithmEntry& entry) {
  using enum Algorithm;
  switch (entry.collective) {
    case Collective::allreduce:
    case Collective::barrier:
      return entry.algorithm == all_pairs || entry.algorithm == bruck || entry.algorithm == relay ||
             entry.algorithm == direct || entry.algorithm == ring;
    case Collective::reduce: return entry.algorithm == direct;
    default: return !has_root(entry.collective);
  }
}

class EveryAlgorithm : public testing::TestWithParam<std::size_t> {
 protected:
  // Only hierarchical plans depend on the hosts. The others get none, so that they cannot.
  template <class Visit>
  void for_each_goal(int size, Visit visit) const {
    if (entry_.algorithm != Algorithm::hierarchical) {
      for (const Hierarchy hierarchy : hierarchies_on(hosts_of(size, 1), size))
        visit(Goal{entry_, size, 0, nullptr, hierarchy});
      return;
    }
    for (const auto& [name, hosts] : host_layouts(size)) {
      if (size > 200 && name != "8 per host" && name != "at random, about 3 each") continue;
      SCOPED_TRACE(name);
      for (const Hierarchy hierarchy : hierarchies_on(hosts, size)) {
        if (!HasFailure()) visit(Goal{entry_, size, 0, &hosts, hierarchy});
      }
    }
  }

  std::set<Hierarchy> hierarchies_on(const Hosts& hosts, int size) const {
    return size <= (has_root(entry_.collective) ? 24 : 200) ? all_hierarchies(entry_, hosts)
                                                            : chosen_hierarchies(entry_, hosts);
  }

  Goal with_some_root(Goal goal) const {
    if (has_root(entry_.collective)) goal.root = goal.size * 2 / 3;
    return goal;
  }

  const AlgorithmEntry& entry_ = algorithm_entries()[GetParam()];
};

TEST_P(EveryAlgorithm, IsCorrectUpTo64RanksForEveryRoot) {
  for (int size = 1; size <= 64 && !HasFailure(); ++size) {
    for_each_goal(size, [&](Goal goal) {
      for (; goal.root < (has_root(entry_.collective) ? size : 1); ++goal.root) {
        ASSERT_EQ(check_goal(goal), "");
      }
    });
  }
}

TEST_P(EveryAlgorithm, IsCorrectInLargeGroups) {
  for (const int size : {100, 129, 256, 383}) {
    for_each_goal(size, [&](const Goal& goal) { EXPECT_EQ(check_goal(with_some_root(goal)), ""); });
  }
  for (const int size : {3001, 4096}) {
    for_each_goal(size, [&](Goal goal) {
      goal = with_some_root(goal);
      if (has_long_plans(entry_)) {
        EXPECT_EQ(check_goal(goal, sample_of(goal)), "");
      } else if (!has_shares(entry_.collective) && plan_of(goal, 0).shape.blocks > 1) {
        EXPECT_EQ(check_goal(goal, sample_of(goal)), "");
        EXPECT_EQ(check_some_blocks(goal), "");
      } else {
        EXPECT_EQ(check_goal(goal), "");
      }
    });
  }
}

INSTANTIATE_TEST_SUITE_P(, EveryAlgorithm,
                         testing::Range(std::size_t{0}, algorithm_entries().size()),
                         [](const auto& test) {
                           const AlgorithmEntry& entry = algorithm_entries()[test.param];
                           return concat(name_of(entry.collective), "_", name_of(entry.algorithm));
                         });

// Small enough for the sanitizer stages, which leave out the sweeps.
TEST(AlgorithmEntries, AreCorrectOnUnevenHosts) {
  const Hosts hosts({7, 3, 7, 5, 3, 7, 7, 5, 3, 7, 3});
  for (const AlgorithmEntry& entry : algorithm_entries()) {
    for (const Hierarchy hierarchy : all_hierarchies(entry, hosts)) {
      EXPECT_EQ(check_goal({entry, 11, has_root(entry.collective) ? 4 : 0, &hosts, hierarchy}), "")
          << name_of(entry.collective) << " " << name_of(entry.algorithm);
    }
  }
}

TEST(AlgorithmEntries, AreFoundByCollectiveAndAlgorithm) {
  for (const AlgorithmEntry& entry : algorithm_entries()) {
    EXPECT_EQ(find_algorithm(entry.collective, entry.algorithm), &entry);
  }
  EXPECT_EQ(find_algorithm(Collective::allreduce, Algorithm::automatic), nullptr);
  EXPECT_EQ(find_algorithm(Collective::all_to_all, Algorithm::ring), nullptr);
}

TEST(LocalPlans, CopyEachShareAndFoldThemInOrder) {
  const AlgorithmEntry copy{Collective::all_to_all, Algorithm::direct, nullptr};
  const AlgorithmEntry fold{Collective::reduce_scatter, Algorithm::direct, nullptr, Order::by_rank,
                            /*needs_equal_shares=*/true};
  for (const Aliasing aliasing : {Aliasing::apart, Aliasing::in_place}) {
    const auto fault_of = [aliasing](const Plan& plan, const AlgorithmEntry& entry) {
      return find_fault({{0, plan}}, {.entry = entry, .aliasing = aliasing, .is_local = true});
    };
    for (int count = 1; count <= 64; ++count) {
      EXPECT_EQ(copy_shares(count).shape.blocks, count);
      EXPECT_EQ(fault_of(copy_shares(count), copy), "") << count << " shares";
      for (const bool fetches : {false, true}) {
        EXPECT_EQ(fold_shares(count, fetches).shape.blocks, count);
        EXPECT_EQ(fault_of(fold_shares(count, fetches), fold), "") << count << " shares";
      }
    }
  }
}

TEST(LocalPlans, AFoldThatFetchesReducesNoOtherInputWhereItLies) {
  const Plan plan = fold_shares(5, /*fetches=*/true);
  const std::vector<Operand>& sources = plan.rounds.back().combines.back().sources;
  ASSERT_EQ(sources.size(), 5);
  EXPECT_EQ(std::ranges::count(sources, Area::scratch, &Operand::area), 4);
}

}  // namespace
}  // namespace gloo_rocm
