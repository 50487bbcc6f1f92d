#include "rendezvous/launcher.h"

#include <iostream>

#include <gmock/gmock.h>

#include "gloo_rocm/core/settings.h"
#include "support/text.h"
#include "tests/fixtures/scoped_environment.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using Variables = ScopedEnvironment::Variables;

Placement placement_with(Variables variables, const Options& options = {}) {
  const ScopedEnvironment environment(variables);
  return find_placement(options.rank, options.size, options.job, kMaxRanks);
}

// "rank/size", or the message of the error.
std::string place(Variables variables, const Options& options = {}) {
  try {
    const Placement placement = placement_with(variables, options);
    return concat(placement.rank, "/", placement.size);
  } catch (const InvalidArgument& error) {
    return error.what();
  }
}

std::string job_with(Variables variables, const Options& options = {}) {
  return placement_with(variables, options).job.name();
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
  EXPECT_EQ(place({{"FLUX_TASK_RANK", "5"}, {"FLUX_JOB_SIZE", "6"}}), "5/6");
}

TEST(Launcher, PalsTakesItsSizeFromPmisVariable) {
  EXPECT_EQ(place({{"PALS_RANKID", "1"}, {"PMI_SIZE", "3"}}), "1/3");
  EXPECT_EQ(place({{"PALS_RANKID", "1"}, {"RANK", "1"}, {"WORLD_SIZE", "3"}}), "1/3");
  EXPECT_EQ(place({{"PALS_RANKID", "0"}, {"RANK", "1"}, {"WORLD_SIZE", "3"}}), "1/3");
  EXPECT_EQ(place({{"PALS_RANKID", "1"}, {"SLURM_PROCID", "1"}, {"SLURM_NTASKS", "3"}}), "1/3");
  EXPECT_EQ(place({{"PALS_RANKID", "0"}, {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "1"}}), "0/1");
  EXPECT_THAT(place({{"PALS_RANKID", "1"}}), says("PALS_RANKID=1", "Set PMI_SIZE"));
}

TEST(Launcher, TheFirstRankOfPalsIsNotPresumedToBeAGroupOfOne) {
  for (const char* on_this_host : {"1", "3"}) {
    EXPECT_THAT(place({{"PALS_RANKID", "0"},
                       {"PALS_LOCAL_SIZE", on_this_host},
                       {"RANK", "0"},
                       {"WORLD_SIZE", "1"}}),
                says("RANK=0", "PALS_RANKID=0"));
  }
}

// This process has set all variables itself, so nothing shows which came last.
TEST(Launcher, AGroupOfOneIsNotPresumedWhereAnotherLauncherHasStartedSeveral) {
  const std::vector<std::pair<std::string, std::string>> pairs{
      {"RANK", "WORLD_SIZE"},
      {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      {"PMI_RANK", "PMI_SIZE"},
      {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
      {"SLURM_PROCID", "SLURM_NTASKS"}};
  for (auto first = pairs.begin(); first != pairs.end(); ++first) {
    for (auto second = first + 1; second != pairs.end(); ++second) {
      const auto with_sizes = [&](const char* one, const char* other) {
        return place({{first->first, "0"},
                      {first->second, one},
                      {second->first, "0"},
                      {second->second, other}});
      };
      EXPECT_THAT(with_sizes("1", "3"), says(first->second + "=1", second->second + "=3"));
      EXPECT_EQ(with_sizes("3", "1"), "0/3");
      EXPECT_EQ(with_sizes("1", "1"), "0/1");
    }
  }
  EXPECT_EQ(place({{"RANK", "0"}, {"WORLD_SIZE", "1"}, {"PMI_RANK", "0"}, {"PMI_SIZE", "3"}},
                  {.rank = 0, .size = 1}),
            "0/1");
}

TEST(Launcher, EachNamesItsJob) {
  EXPECT_EQ(job_with({{"RANK", "0"}, {"WORLD_SIZE", "2"}, {"SLURM_JOB_ID", "7"}}), "");
  EXPECT_EQ(job_with({{"OMPI_COMM_WORLD_RANK", "0"},
                      {"OMPI_COMM_WORLD_SIZE", "2"},
                      {"PMIX_NAMESPACE", "prterun-node-9@1"}}),
            "PMIx prterun-node-9@1");
  EXPECT_EQ(job_with({{"PMI_RANK", "1"},
                      {"PMI_SIZE", "2"},
                      {"SLURM_PROCID", "1"},
                      {"SLURM_STEP_NUM_TASKS", "2"},
                      {"SLURM_JOB_ID", "7"},
                      {"SLURM_STEP_ID", "3"},
                      {"SLURM_RESTART_COUNT", "1"}}),
            "Slurm 7.3, restart 1");
  for (const char* id : {"\xc6\x92Xyz", "fXyz"}) {
    EXPECT_EQ(job_with({{"FLUX_TASK_RANK", "0"}, {"FLUX_JOB_SIZE", "2"}, {"FLUX_JOB_ID", id}}),
              "Flux fXyz");
  }
  EXPECT_EQ(job_with({{"PALS_RANKID", "0"}, {"PMI_SIZE", "2"}, {"PALS_APID", "a-b"}}), "PALS a-b");
}

struct Agent {
  const char* nodes = "1";
  const char* restarts = "0";
  const char* directory = "none_ab12cd34";
  const char* port = "29500";
};

JobId job_under(const Agent& agent, const Options& options = {}) {
  const std::string error_file =
      concat("/tmp/logs/", agent.directory, "/attempt_", agent.restarts, "/0/error.json");
  return placement_with({{"RANK", "0"},
                         {"WORLD_SIZE", "2"},
                         {"GROUP_WORLD_SIZE", agent.nodes},
                         {"MASTER_PORT", agent.port},
                         {"TORCHELASTIC_RUN_ID", "none"},
                         {"TORCHELASTIC_ERROR_FILE", *agent.directory != '\0' ? error_file : ""},
                         {"TORCHELASTIC_RESTART_COUNT", agent.restarts}},
                        options)
      .job;
}

TEST(Launcher, TorchrunsRestartsCountWhereThereIsOneAgent) {
  for (const Options& options :
       {Options{}, Options{.job = "run 7"}, Options{.rank = 0, .size = 2, .job = "run 7"}}) {
    EXPECT_FALSE(job_under({}, options).matches(job_under({.restarts = "1"}, options)));
    EXPECT_TRUE(job_under({.nodes = "2"}, options)
                    .matches(job_under({.nodes = "2", .restarts = "1"}, options)));
  }
  EXPECT_EQ(job_under({}, {.job = "run 7"}).name(), "run 7");
  EXPECT_EQ(job_under({.restarts = "1"}, {.job = ""}).name(), "");
}

TEST(Launcher, TorchrunsOfOneNodeDifferByTheirAgentsAndNotByThePort) {
  EXPECT_FALSE(job_under({}).matches(job_under({.directory = "none_ef56gh78"})));
  EXPECT_TRUE(job_under({}).matches(job_under({.port = "30001"})));
}

TEST(Launcher, TorchrunOnSeveralNodesIsNamedByThePortThatTheProcessStartedWith) {
  // In this style, the statement runs in a new process, which starts with the present environment.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const ScopedEnvironment at_start({{"MASTER_PORT", "29501"}});
  const auto print_name = [] {
    std::cerr << job_under({.nodes = "2", .port = "30001"}).name();
    ::_exit(0);
  };
  EXPECT_EXIT(print_name(), testing::ExitedWithCode(0), "torchrun none, port 29501");
}

TEST(Launcher, ANameThatAnEarlierAttemptMayHaveHadDoesNotShowTheAttempt) {
  const auto shows_attempt = [](const JobId& job) { return job.is_same_attempt(job); };
  EXPECT_TRUE(shows_attempt(job_under({})));
  EXPECT_TRUE(shows_attempt(job_under({}, {.rank = 0, .size = 2})));
  EXPECT_FALSE(shows_attempt(job_under({.nodes = "2"})));
  EXPECT_FALSE(shows_attempt(job_under({.directory = ""})));
  EXPECT_FALSE(shows_attempt(job_under({}, {.job = "run 7"})));
  EXPECT_FALSE(job_under({}, {.rank = 0, .size = 2}).is_same_attempt(JobId()));
}

TEST(Launcher, RanksThatWereNumberedOtherwiseMeetAcrossStepsOfAnotherSize) {
  const auto job = [](const char* step, const char* task, const Options& options,
                      const char* world_size = "") {
    return placement_with({{"SLURM_JOB_ID", "7"},
                           {"SLURM_STEP_ID", step},
                           {"SLURM_PROCID", task},
                           {"SLURM_STEP_NUM_TASKS", "2"},
                           {"WORLD_SIZE", world_size}},
                          options)
        .job;
  };
  EXPECT_TRUE(job("0", "0", {.rank = 0, .size = 4}).matches(job("1", "1", {.rank = 3, .size = 4})));
  // Each step may be a whole group, in its own order or in another.
  for (const char* task : {"0", "1"}) {
    EXPECT_FALSE(
        job("0", "1", {.rank = 0, .size = 2}).matches(job("1", task, {.rank = 1, .size = 2})));
  }
  // This is a pair within a job of four.
  EXPECT_TRUE(job("0", "0", {.rank = 0, .size = 2}, "4")
                  .matches(job("1", "1", {.rank = 1, .size = 2}, "4")));
}

TEST(Launcher, OpenMpisKeyCountsOnlyWhereItIsRandomAndTheWholeGroupHasIt) {
  const std::string key = "e47affb1b0deb97f-d07f0c795d7cac69";
  const auto key_with = [&](const char* name, const char* size, const Options& options = {}) {
    return placement_with({{"OMPI_COMM_WORLD_RANK", "0"},
                           {"OMPI_COMM_WORLD_SIZE", "2"},
                           {"PMIX_NAMESPACE", "1"},
                           {"OMPI_MCA_orte_precondition_transports", key},
                           {name, "0"},
                           {"WORLD_SIZE", size}},
                          options)
        .launcher_key;
  };
  EXPECT_EQ(key_with("UNUSED", ""), key);
  EXPECT_EQ(key_with("RANK", "2"), key);
  EXPECT_EQ(key_with("RANK", "4"), "");
  EXPECT_EQ(key_with("UNUSED", "", {.rank = 0, .size = 2}), key);
  EXPECT_EQ(key_with("UNUSED", "", {.rank = 1, .size = 2}), key);
  EXPECT_EQ(key_with("UNUSED", "", {.rank = 0, .size = 4}), "");
  EXPECT_EQ(key_with("UNUSED", "", {.job = "run 7"}), "");
  EXPECT_EQ(key_with("RANK", "2", {.job = "run 7"}), "");
  EXPECT_EQ(key_with("PRTE_LAUNCHED", ""), "");
}

TEST(Launcher, WhereNothingShowsTheInnermostTheUsualOneWins) {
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
  for (const char* name : {"SLURM_STEP_ID", "SLURM_STEPID"}) {
    for (const char* step :
         {"4294967290", "4294967291", "-6", "-5", "-4", "18446744073709551611"}) {
      EXPECT_THAT(place({{"SLURM_JOB_ID", "7"},
                         {name, step},
                         {"SLURM_PROCID", "0"},
                         {"SLURM_STEP_NUM_TASKS", "1"}}),
                  says("srun did not start it"));
    }
  }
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
