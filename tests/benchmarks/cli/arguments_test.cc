#include "benchmarks/cli/arguments.h"

#include <gmock/gmock.h>

#include "benchmarks/cli/arguments.h"
#include "benchmarks/cli/values.h"
#include "tests/fixtures/scoped_environment.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm::bench {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

Arguments parse(std::vector<const char*> words) {
  words.insert(words.begin(), "bench");
  Program program{"bench", "library", "1", {"auto", "all_pairs"}, {}};
  program.is_tunable = program.can_enqueue = program.can_use_threads = true;
  program.why_undefined = tools::why_undefined;
  program.can_measure_links = true;
  program.local_commands[Command::info] = {};
  return parse_arguments(program, static_cast<int>(words.size()), words.data()).value();
}

TEST(BenchmarkSizes, AreReadAsPeopleTypeThem) {
  EXPECT_THAT(parse_sizes("8,4K,1MiB"), ElementsAre(8, 4096, 1048576));
  EXPECT_THAT(parse_sizes(" 0, 8 b,4 kb ,1.5m,"), ElementsAre(0, 8, 4096, 1572864));
  EXPECT_THAT(parse_sizes("8 4 KiB 4G"), ElementsAre(8, 4096, 4294967296));
}

TEST(BenchmarkSizes, RangesMultiplyAndStopAtTheirEnd) {
  EXPECT_THAT(parse_sizes("8:64"), ElementsAre(8, 16, 32, 64));
  EXPECT_THAT(parse_sizes("4, 1K : 20K : 4"), ElementsAre(4, 1024, 4096, 16384));
  EXPECT_THAT(parse_sizes("8:1T:9223372036854775807"), ElementsAre(8));
}

TEST(BenchmarkSizes, BadOnesAreRefused) {
  for (const char* text : {"", ",", "K", "-8", "1.5", "1..5K", "4X", "4KiBs", "1e3", "0:8", "16:8",
                           "8:", ":8", "8::64", "8:64:1", "8:64:x", "8:64:2:2", "99999999999T"}) {
    EXPECT_THROW(parse_sizes(text), InvalidArgument) << text;
  }
}

TEST(BenchmarkSizes, ArePrintedExactly) {
  EXPECT_EQ(format_size(0), "0 B");
  EXPECT_EQ(format_size(4100), "4100 B");
  EXPECT_EQ(format_size(1572864), "1536 KiB");
  EXPECT_EQ(format_size(4294967296), "4 GiB");
}

TEST(BenchmarkArguments, ByDefaultTheGroupComesFromTheEnvironment) {
  const Arguments arguments = parse({});
  EXPECT_FALSE(arguments.options.size || arguments.options.store || arguments.options.transport ||
               arguments.options.timeout || arguments.json || arguments.bind);
  EXPECT_THAT(arguments.collectives, ElementsAre(Collective::allreduce));
  EXPECT_EQ(arguments.sizes.front(), 8);
  EXPECT_EQ(arguments.sizes.back(), 64 << 20);
  EXPECT_TRUE(arguments.length.check && arguments.work.in_place);
}

TEST(BenchmarkArguments, NamesTakeAnyCaseAndTheUsualAliases) {
  const Arguments arguments =
      parse({"--collective", "Broadcast,", "allreduce,", "--type", " BF16,", "--op=Avg", "--memory",
             "GPU", "--transport", "TCP", "--algorithm", "All-Pairs"});
  EXPECT_THAT(arguments.collectives, ElementsAre(Collective::broadcast, Collective::allreduce));
  EXPECT_EQ(arguments.work.type, DataType::bfloat16);
  EXPECT_EQ(arguments.work.op, ReduceOp::average);
  EXPECT_EQ(arguments.memory, MemoryKind::device);
  EXPECT_EQ(arguments.options.transport, Transport::tcp);
  EXPECT_EQ(arguments.algorithm, "all_pairs");
}

TEST(BenchmarkArguments, SeparatorsWithinANameDoNotCount) {
  using enum Collective;
  const Arguments arguments =
      parse({"--collective", "alltoall All-To-All-V,reduce-scatter;SendRecv all_reduce", "--type",
             "float8_e4m3fn", "--op", "Scaled-Sum", "--factor", " -1e-2,"});
  EXPECT_THAT(arguments.collectives,
              ElementsAre(all_to_all, all_to_allv, reduce_scatter, send_recv, allreduce));
  EXPECT_EQ(arguments.work.type, DataType::float8_e4m3);
  EXPECT_EQ(arguments.work.op, ReduceOp::scaled_sum);
  EXPECT_EQ(arguments.work.factor, -0.01);
}

TEST(BenchmarkArguments, TheDefaultsGiveWayToTheTypeAndTheOperator) {
  EXPECT_EQ(parse({"--type", "complex128"}).sizes.front(), 16);
  EXPECT_EQ(parse({"--op", "custom"}).memory, MemoryKind::host);
}

TEST(BenchmarkArguments, AProgramRefusesACollectiveThatItLacks) {
  const Program program{"peer", "library", "1", {"auto"}, {}, {Collective::broadcast}};
  const auto listed = [&](const char* flag) {
    const char* words[] = {"peer", flag};
    return parse_arguments(program, 2, words)->collectives;
  };
  EXPECT_THAT(listed("--collective=ALL"), ElementsAre(Collective::broadcast));
  EXPECT_THAT_CALL([&] { listed("--collective=alltoall"); },
                   throws_saying("no all_to_all. It measures broadcast."));
}

TEST(BenchmarkRows, SharesAreWholeAndNoRowIsRepeated) {
  std::vector<std::uint64_t> sizes;
  const Arguments arguments =
      parse({"--collective=allgather,barrier", "--sizes=0,4,8,100", "--groups=2"});
  for (const Workload& row : rows_of(arguments, 6)) sizes.push_back(row.bytes);
  EXPECT_THAT(sizes, ElementsAre(0, 12, 96, 0));
}

TEST(BenchmarkArguments, NumbersAndSwitchesAreStored) {
  const Arguments arguments = parse({"--collective", "reduce", "--ranks",    "3",
                                     "--root",       "2",      "--timeout",  "30",
                                     "--time",       "50ms",   "--warmup",   "0",
                                     "--sizes",      "32",     "--sizes",    "8,",
                                     "4K",           "16",     "--no-check", "--out-of-place"});
  EXPECT_EQ(arguments.options.size, 3);
  EXPECT_EQ(arguments.work.root, 2);
  EXPECT_EQ(arguments.options.timeout, 30s);
  EXPECT_EQ(arguments.length.time, 50ms);
  EXPECT_EQ(arguments.length.warmup, 0);
  EXPECT_THAT(arguments.sizes, ElementsAre(8, 4096, 16));
  EXPECT_FALSE(arguments.length.check || arguments.work.in_place);
  EXPECT_TRUE(arguments.bind);
  EXPECT_FALSE(parse({"--ranks", "3", "--no-bind"}).bind);
}

TEST(BenchmarkArguments, AGraphImpliesQueuedCallsWhichImplyDeviceMemory) {
  const Arguments arguments = parse({"--graph"});
  EXPECT_TRUE(arguments.work.is_enqueued && arguments.work.is_captured);
  EXPECT_EQ(arguments.memory, MemoryKind::device);
  EXPECT_EQ(arguments.work.batch, 20);

  const Workload work = parse({"--batch", "7", "--enqueue"}).work;
  EXPECT_TRUE(work.is_enqueued && !work.is_captured);
  EXPECT_EQ(work.batch, 7);
  EXPECT_EQ(parse({}).work.batch, 0);
}

TEST(BenchmarkArguments, APeerHasNeitherQueuedCallsNorThreads) {
  const Program program{"peer", "library", "1", {"auto"}, {}};
  for (const char* flag : {"--enqueue", "--graph", "--as-threads", "--links", "--info"}) {
    const char* words[] = {"peer", "--ranks=2", flag};
    EXPECT_THAT_CALL([&] { parse_arguments(program, 3, words); }, throws_saying(flag));
  }
}

TEST(BenchmarkCommands, LinksHaveTheirOwnDefaults) {
  EXPECT_EQ(parse({}).command, Command::sweep);
  const Arguments arguments = parse({"--links"});
  EXPECT_EQ(arguments.command, Command::links);
  EXPECT_THAT(arguments.sizes, ElementsAre(16 << 20));
  EXPECT_EQ(arguments.length.time, 100ms);
  EXPECT_FALSE(arguments.fails_on_finding);

  const Arguments given = parse({"--sizes=1001", "--LINKS", "--time=1s", "--fail-on-finding"});
  EXPECT_THAT(given.sizes, ElementsAre(1001));
  EXPECT_EQ(given.length.time, 1s);
  EXPECT_TRUE(given.fails_on_finding);
}

TEST(BenchmarkCommands, InfoIgnoresTheFlagsOfASweep) {
  EXPECT_EQ(parse({"--ranks=2", "--root=5", "--batch=3", "--info"}).command, Command::info);
}

TEST(BenchmarkCommands, AFlagThatDoesNotApplyIsRefused) {
  const auto expect_refused = [](const std::vector<const char*>& words, const char* cause) {
    EXPECT_THAT_CALL([&] { parse(words); }, throws_saying(cause));
  };
  expect_refused({"--links", "--type=half"}, "--type does not apply to --links, which takes --");
  expect_refused({"--slowest", "--links"}, "--slowest does not apply to --links");
  expect_refused({"--links", "--tune=file"}, "--tune does not apply to --links");
  expect_refused({"--info", "--links"}, "--links excludes --info");
  expect_refused({"--fail-on-finding"}, "--fail-on-finding is for --links or --info");
  expect_refused({"--tune=file", "--slowest"}, "--tune excludes --slowest");
  expect_refused({"--links", "--sizes=1M,2M"}, "one size above 0");
  expect_refused({"--links", "--sizes=0"}, "one size above 0");
}

TEST(BenchmarkArguments, JsonGoesToStandardOutputUnlessAFileIsNamed) {
  EXPECT_EQ(parse({"--json"}).json, "-");
  EXPECT_EQ(parse({"--json", "--no-check"}).json, "-");
  EXPECT_EQ(parse({"--json", "My Results.json"}).json, "My Results.json");
}

TEST(BenchmarkArguments, MpiIsAStoreByFlagOrVariableAndTheFlagWins) {
  const ScopedEnvironment clean;
  EXPECT_FALSE(parse({}).bootstraps_over_mpi);
  EXPECT_TRUE(parse({"--store", " MPI,"}).bootstraps_over_mpi);
  EXPECT_FALSE(parse({"--store", "file:///mpi"}).bootstraps_over_mpi);

  const ScopedEnvironment environment({{"GLOO_ROCM_STORE", "Mpi \r"}});
  EXPECT_TRUE(parse({}).bootstraps_over_mpi);
  EXPECT_FALSE(parse({"--ranks", "2", "--store", "file:///directory"}).bootstraps_over_mpi);
  EXPECT_THAT_CALL([] { parse({"--ranks", "2"}); }, throws_saying("GLOO_ROCM_STORE=mpi needs"));
}

TEST(BenchmarkArguments, OnlyTlsWithoutASecretOrACertificateLacksCredentials) {
  const auto lacks = [](ScopedEnvironment::Variables variables) {
    const ScopedEnvironment environment(variables);
    return lacks_tls_credentials(parse({"--ranks", "2"}));
  };
  EXPECT_FALSE(lacks({}));
  EXPECT_TRUE(lacks({{"GLOO_ROCM_TRANSPORT", "TLS;"}, {"GLOO_ROCM_SECRET", " "}}));
  for (const char* name :
       {"GLOO_ROCM_SECRET", "GLOO_ROCM_TLS_CERT", "GLOO_DEVICE_TRANSPORT_TCP_TLS_CERT"}) {
    EXPECT_FALSE(lacks({{"GLOO_ROCM_TRANSPORT", "tls"}, {name, "given"}})) << name;
  }
}

TEST(BenchmarkArguments, ARefusalHidesAStoresPassword) {
  for (const char* flag : {"--stor", "--transport"}) {
    EXPECT_THAT_CALL([&] { parse({flag, "redis://me:hunter@2@localhost/job"}); },
                     throws_saying("redis://***@localhost/job"));
  }
}

TEST(BenchmarkArguments, ARefusalNamesTheCause) {
  const std::pair<std::vector<const char*>, const char*> cases[] = {
      {{"--type", "float128"}, "bfloat16, float32"},
      {{"--collective", "allreduce,scan"}, "scan"},
      {{"--collective", ","}, "--collective"},
      {{"--ranks", "0"}, "--ranks=0"},
      {{"--ranks"}, "--ranks"},
      {{"--collective=gather", "--ranks=4", "--groups=2", "--root=2"}, "below 2"},
      {{"--ranks=3", "--groups=2"}, "--groups=2"},
      {{"--ranks=1", "--collective=ping-pong"}, "ping_pong needs"},
      {{"--root=0"}, "--root does not apply to allreduce"},
      {{"--collective=gather,scatter", "--op=max"}, "--op does not apply to gather or scatter"},
      {{"--tensors=4"}, "It is for allreduce_fused, broadcast_fused."},
      {{"--replicas=4"}, "--replicas does not apply"},
      {{"--collective=allreduce_fused", "--out-of-place"}, "--out-of-place does not apply"},
      {{"--collective=ping_pong", "--in-flight=2"}, "--in-flight does not apply"},
      {{"--collective=send_recv", "--algorithm=all_pairs"}, "--algorithm does not apply"},
      {{"--op=xor"}, "--op bit_xor does not apply to --type float32"},
      {{"--factor=2"}, "--factor is for --op scaled_sum"},
      {{"--op=scaled_sum", "--factor=nan"}, "--factor=nan"},
      {{"--op=scaled_sum", "--factor=1/8"}, "--factor=1/8"},
      {{"--op=custom", "--memory=gpu"}, "excludes --memory device"},
      {{"--sizes", "12", "--type", "double"}, "12 B is not a whole number of float64"},
      {{"--iterations", "0"}, "--iterations=0"},
      {{"--iterations", "5", "--time", "1"}, "excludes"},
      {{"--ranks", "2", "--store", "mpi"}, "excludes --ranks. Use mpirun -n 2"},
      {{"--enqueue", "--memory=host"}, "--enqueue excludes host memory"},
      {{"--graph", "--op=custom"}, "--graph excludes --op custom"},
      {{"--enqueue", "--in-flight=2"}, "excludes --in-flight: use --batch"},
      {{"--enqueue", "--tune=file"}, "excludes --tune"},
      {{"--enqueue", "--ranks=33", "--as-threads"}, "more than 32 ranks"},
      {{"--enqueue", "--batch=0"}, "--batch=0"},
      {{"--batch=4"}, "--batch is for --enqueue or --graph"},
      {{"--as-threads"}, "--as-threads needs --ranks"},
      {{"--colour"}, "--colour"}};
  for (const auto& refused : cases) {
    EXPECT_THAT_CALL([&] { parse(refused.first); }, throws_saying(refused.second));
  }
}

}  // namespace
}  // namespace gloo_rocm::bench
