#include "rendezvous/launcher.h"

#include <gmock/gmock.h>

#include "gloo_rocm/settings.h"
#include "support/text.h"
#include "tests/scoped_environment.h"
#include "tests/support/throws.h"

namespace gloo_rocm {
namespace {

using Variables = ScopedEnvironment::Variables;

// "rank/size", or the message of the error.
std::string place(Variables variables, const Options& options = {}) {
  try {
    const ScopedEnvironment environment(variables);
    const Placement placement = find_placement(options.rank, options.size, kMaxRanks);
    return concat(placement.rank, "/", placement.size);
  } catch (const InvalidArgument& error) {
    return error.what();
  }
}

template <class... Phrases>
auto says(Phrases... phrases) {
  return testing::AllOf(testing::HasSubstr(phrases)...);
}

TEST(Launcher, EachOnesVariablesAreRead) {
  EXPECT_EQ(place({{"RANK", " 1\r"}, {"WORLD_SIZE", "2\r"}}), "1/2");
  EXPECT_EQ(place({{"OMPI_COMM_WORLD_RANK", "2"}, {"OMPI_COMM_WORLD_SIZE", "3"}}), "2/3");
  EXPECT_EQ(place({{"PMI_RANK", "3"}, {"PMI_SIZE", "4"}}), "3/4");
  EXPECT_EQ(place({{"SLURM_PROCID", "4"}, {"SLURM_NTASKS", "5"}}), "4/5");
}

TEST(Launcher, TheInnermostWins) {
  EXPECT_EQ(place({{"RANK", "1"},
                   {"WORLD_SIZE", "2"},
                   {"OMPI_COMM_WORLD_RANK", "0"},
                   {"OMPI_COMM_WORLD_SIZE", "9"}}),
            "1/2");
  for (const auto& [rank, size] : {std::pair{"RANK", "WORLD_SIZE"},
                                   {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                   {"PMI_RANK", "PMI_SIZE"}}) {
    EXPECT_EQ(place({{rank, "1"}, {size, "2"}, {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "9"}}),
              "1/2");
  }
}

TEST(Launcher, ASlurmStepHasItsOwnSize) {
  EXPECT_EQ(place({{"SLURM_JOB_ID", "7"},
                   {"SLURM_PROCID", "1"},
                   {"SLURM_NTASKS", "9"},
                   {"SLURM_STEP_NUM_TASKS", "2"}}),
            "1/2");
}

TEST(Launcher, ABatchScriptIsNotRankZeroOfItsJob) {
  EXPECT_THAT(place({{"SLURM_JOB_ID", "7"}, {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "9"}}),
              says("srun did not start it"));
}

TEST(Launcher, TheShellOfSallocIsNotAGroupOfOne) {
  EXPECT_THAT(place({{"SLURM_JOB_ID", "7"},
                     {"SLURM_STEP_ID", "4294967290"},
                     {"SLURM_PROCID", "0"},
                     {"SLURM_STEP_NUM_TASKS", "1"}}),
              says("srun did not start it"));
}

TEST(Launcher, RanksOnAPmiPortDoNotTakeTheirProxysPlace) {
  EXPECT_THAT(place({{"PMI_ID", "2"}, {"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", "2"}}),
              says("PMI_ID=2", "Set PMI_SIZE"));
  EXPECT_EQ(place({{"PMI_ID", "2"}, {"PMI_SIZE", "3"}}), "2/3");
  EXPECT_EQ(place({{"PMI_ID", "2"}, {"PMI_RANK", "1"}, {"PMI_SIZE", "3"}}), "1/3");
}

TEST(Launcher, HalfAPairIsNotCompletedFromAnotherLauncher) {
  EXPECT_THAT(place({{"RANK", "1"}, {"PMI_RANK", "0"}, {"PMI_SIZE", "9"}}),
              says("RANK=1", "Set WORLD_SIZE"));
  EXPECT_THAT(place({{"PMI_SIZE", "2"}, {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "9"}}),
              says("PMI_SIZE=2", "Set PMI_RANK"));
  EXPECT_THAT(place({}, {.rank = 1}), says("Options::rank=1", "WORLD_SIZE or Options::size"));
}

TEST(Launcher, AnOptionCompletesOrReplacesAVariable) {
  EXPECT_EQ(place({{"RANK", "1"}}, {.size = 2}), "1/2");
  EXPECT_EQ(place({{"RANK", "junk"}, {"WORLD_SIZE", "4"}}, {.rank = 3}), "3/4");
}

TEST(Launcher, WithoutOneTheErrorSaysWhatToSet) {
  EXPECT_THAT(place({{"RANK", ""}}), says("RANK and WORLD_SIZE", "Options::rank", "mpirun"));
}

TEST(Launcher, RankAndSizeMustBeInRange) {
  EXPECT_EQ(place({}, {.rank = 16383, .size = 16384}), "16383/16384");
  EXPECT_THAT(place({}, {.rank = 0, .size = 16385}), says("Options::size=16385", "1 to 16384"));
  EXPECT_THAT(place({}, {.rank = -1, .size = 2}), says("Options::rank=-1"));
  EXPECT_THAT(place({{"RANK", "0"}, {"WORLD_SIZE", "0"}}), says("WORLD_SIZE=0", "1 to 16384"));
  EXPECT_THAT(place({{"RANK", "2"}, {"WORLD_SIZE", "2"}}),
              says("RANK=2", "0 to 1,", "WORLD_SIZE=2"));
}

}  // namespace
}  // namespace gloo_rocm
