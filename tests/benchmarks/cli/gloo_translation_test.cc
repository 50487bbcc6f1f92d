#include <gmock/gmock.h>

#include <filesystem>

#include "benchmarks/cli/arguments.h"
#include "support/parse.h"
#include "support/text.h"
#include "tests/fixtures/scoped_environment.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm::bench {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;
using testing::ThrowsMessage;

class GlooLines : public testing::Test {
 protected:
  // The words of `line`, and then `verbatim`.
  std::optional<Arguments> try_line(const std::string& line,
                                    std::vector<std::string> verbatim = {}) const {
    const std::vector<std::string_view> pieces = split(line, " ");
    verbatim.insert(verbatim.begin(), pieces.begin(), pieces.end());
    std::vector<const char*> words{"bench"};
    for (const std::string& word : verbatim) words.push_back(word.c_str());
    return parse_arguments(program_, static_cast<int>(words.size()), words.data());
  }

  Arguments read(const std::string& line, std::vector<std::string> verbatim = {}) const {
    return try_line(line, std::move(verbatim)).value();
  }

  // As rank 0 of four.
  Arguments in_job(const std::string& line) const { return read("-s 4 -h localhost " + line); }

  ScopedEnvironment environment_;
  Program program_{.name = "bench",
                   .library = "library",
                   .version = "1",
                   .algorithms = {"auto", "direct"},
                   .join = {},
                   .takes_gloo_lines = true};
};

TEST_F(GlooLines, AClusterScriptsLineIsOneRankOfAJob) {
  const Arguments arguments = read(
      "--size 4 --rank 3 --redis-host cache --redis-port 7777 --prefix run7 --transport tcp "
      "--tcp-device eth1 --elements 1000 --iteration-time 1s --warmup-iters 2 --halfprecision "
      "--no-verify allreduce_ring_chunked");
  EXPECT_EQ(arguments.options.size, 4);
  EXPECT_EQ(arguments.options.rank, 3);
  EXPECT_FALSE(arguments.starts_ranks || arguments.bind || arguments.bootstraps_over_mpi);
  EXPECT_EQ(arguments.options.store, "redis://cache:7777/run7");
  EXPECT_EQ(arguments.options.transport, Transport::tcp);
  EXPECT_EQ(arguments.options.interfaces, "eth1");
  EXPECT_EQ(arguments.work.type, DataType::float16);
  EXPECT_THAT(arguments.sizes, ElementsAre(2000));
  EXPECT_EQ(arguments.length.time, 1s);
  EXPECT_EQ(arguments.length.warmup, 2);
  EXPECT_FALSE(arguments.length.check);
  EXPECT_THAT(arguments.gloo->notes, IsEmpty());
}

TEST_F(GlooLines, TheDefaultsAreGloos) {
  for (const std::string flags : {"", "--elements -1 --iteration-count -1", "--elements=0"}) {
    const Arguments arguments = in_job(flags + " broadcast");
    EXPECT_THAT(arguments.sizes,
                ElementsAre(400, 800, 2000, 4000, 8000, 20000, 40000, 80000, 200000, 400000, 800000,
                            2000000, 4000000, 8000000, 20000000));
    EXPECT_EQ(arguments.options.rank, 0);
    EXPECT_EQ(arguments.options.store, "redis://localhost:6379/prefix");
    EXPECT_EQ(arguments.memory, MemoryKind::host);
    EXPECT_EQ(arguments.length.time, 2s);
    EXPECT_EQ(arguments.length.iterations, std::nullopt);
    EXPECT_EQ(arguments.length.warmup, 5);
    EXPECT_TRUE(arguments.length.check);
  }
  EXPECT_EQ(in_job("--iteration-count 7 --iteration-time 1s reduce").length.iterations, 7);
}

TEST_F(GlooLines, FlagsMayBeShortAbbreviatedOrAfterTheName) {
  const Arguments arguments =
      read("-s2 -r 1 -hcache -p 7 -x -h -t TLS Reduce --elem=5 --HALF",
           {"--iteration-t", " 250MS,", "--cert=a", "--pk", "b", "--ca-path=c"});
  EXPECT_EQ(arguments.options.size, 2);
  EXPECT_EQ(arguments.options.rank, 1);
  EXPECT_EQ(arguments.options.store, "redis://cache:7/-h");
  EXPECT_EQ(arguments.options.transport, Transport::tls);
  EXPECT_THAT(arguments.sizes, ElementsAre(10));
  EXPECT_EQ(arguments.length.time, 250ms);
  EXPECT_EQ(arguments.options.tls_cert, "a");
  EXPECT_EQ(arguments.options.tls_key, "b");
  EXPECT_EQ(arguments.options.tls_ca, "c");
  EXPECT_FALSE(lacks_tls_credentials(arguments));
}

TEST_F(GlooLines, EachNameHasItsCallAlgorithmAndSize) {
  const std::pair<const char*, const char*> cases[] = {
      {"allreduce_ring", "allreduce ring 40 float32 in"},
      {"All-Reduce-Ring-Chunked,", "allreduce ring 40 float32 in"},
      {"allreduce_halving_doubling --inputs 3",
       "allreduce_replicas halving_doubling 40 float32 in"},
      {"allreduce_bcube --base 2", "allreduce halving_doubling 40 float32 in"},
      {"new_allreduce_ring --halfprecision", "allreduce ring 40 float32 out"},
      {"allgather --inputs 3", "allgather auto 160 float32 out"},
      {"allgather_ring --inputs 3", "allgather ring 480 float32 out"},
      {"allgather_v", "allgatherv auto 240 float32 out"},
      {"alltoall", "all_to_all auto 320 uint64 out"},
      {"alltoall_v", "all_to_allv auto 1280 uint64 out"},
      {"barrier_all_to_all", "barrier all_pairs 40 float32 in"},
      {"barrier_all_to_one", "barrier star 40 float32 in"},
      {"broadcast", "broadcast auto 40 float32 in"},
      {"broadcast_one_to_all --inputs 2", "broadcast_replicas direct 40 float32 in"},
      {"reduce", "reduce auto 40 float32 out"},
      {"reduce_scatter", "reduce_scatter auto 40 float32 in"},
      {"scatter --halfprecision", "scatter auto 80 float16 out"},
      {"pairwise_exchange", "send_recv auto 10 uint8 in"},
      {"sendrecv_stress -s 2", "one_way auto 40 float32 in"},
      {"sendrecv_roundtrip -s 2", "ping_pong auto 40 float32 in"}};
  for (const auto& [line, expected] : cases) {
    const Arguments got = in_job(concat("--elements 10 ", line));
    EXPECT_EQ(concat(name_of(got.collectives.at(0)), ' ', got.algorithm, ' ', got.sizes.at(0), ' ',
                     name_of(got.work.type), got.work.in_place ? " in" : " out"),
              expected);
  }
  EXPECT_EQ(in_job("allreduce_ring --inputs 3").work.replicas, 3);
  EXPECT_EQ(in_job("-s 2 sendrecv_stress").work.messages, 10000);
  EXPECT_EQ(in_job("-s 2 sendrecv_stress").work.in_flight, 0);
  EXPECT_EQ(in_job("-s 2 isendirecv_stress --messages 7").work.messages, 7);
  EXPECT_EQ(in_job("-s 2 isendirecv_stress").work.in_flight, 1);
  EXPECT_EQ(in_job("allreduce_local").work.groups, 4);
  EXPECT_EQ(in_job("pairwise_exchange").work.groups, 2);
}

TEST_F(GlooLines, ANameForAGpuAsksForDeviceMemory) {
  for (const char* name : {"cuda_allreduce_ring_chunked", "cuda_broadcast_one_to_all",
                           "hip_allreduce_halving_doubling_pipelined", "hip_allreduce_bcube"}) {
    const Arguments arguments = in_job(name);
    EXPECT_EQ(arguments.memory, MemoryKind::device);
    EXPECT_EQ(arguments.gloo->benchmark, name);
  }
}

TEST_F(GlooLines, TextStaysTextInTheStoresUrl) {
  const auto store = [this](std::vector<std::string> words) {
    return read("-s 2 reduce", std::move(words)).options.store;
  };
  EXPECT_EQ(store({"-h", "fd00::1", "-x", "a/b@c?%d é,"}),
            "redis://[fd00::1]:6379/a%2Fb%40c%3F%25d%20%C3%A9%2C");
  EXPECT_EQ(store({"--prefix=", "--redis-host", " [::1]\r"}), "redis://[::1]:6379/prefix");
  EXPECT_EQ(store({"--redis-host=", "--shared-path", "/", "-x", "../up"}),
            "file:///gloo-rocm-..%252Fup");
  EXPECT_EQ(read("-s 2 --shared-path . reduce").gloo->directory,
            std::filesystem::current_path() / "./gloo-rocm-prefix");
}

TEST_F(GlooLines, MpirunNumbersTheRanksAndIsTheStoreOfLastResort) {
  const ScopedEnvironment mpirun({{"OMPI_UNIVERSE_SIZE", "8"}, {"OMPI_COMM_WORLD_SIZE", "3"}});
  const Arguments over_mpi = read("--size 16 --rank 0 --elements 1 allgather");
  EXPECT_TRUE(over_mpi.bootstraps_over_mpi);
  EXPECT_FALSE(over_mpi.options.size || over_mpi.options.rank);
  EXPECT_THAT(over_mpi.sizes, ElementsAre(12));
  EXPECT_THAT(over_mpi.gloo->notes, ElementsAre(StartsWith("--size"), StartsWith("--rank")));

  const Arguments in_directory = read("--shared-path / allgather");
  EXPECT_FALSE(in_directory.bootstraps_over_mpi || in_directory.options.rank);
  EXPECT_EQ(in_job("--rank 2 allgather").options.rank, 2);
}

TEST_F(GlooLines, WhatHasNoEffectIsNoted) {
  for (const std::string flag : {"--sync=true", "--busy-poll=yes", "--show-all-errors", "--base=4",
                                 "--destinations=2", "--messages=9", "--inputs=2",
                                 "--halfprecision", "--shared-path=/", "--tcp-device=lo,eth0"}) {
    EXPECT_THAT(in_job(flag + " alltoall").gloo->notes,
                ElementsAre(HasSubstr(flag.substr(0, flag.find('=')))));
  }
  EXPECT_THAT(read("--ranks 2 -x run alltoall").gloo->notes, ElementsAre(StartsWith("--prefix")));
  EXPECT_THAT(in_job("--threads 1 --inputs 1 --tcp-device lo, --verify alltoall").gloo->notes,
              IsEmpty());
}

TEST_F(GlooLines, TheBenchmarksOwnFlagsWinOverWhatANameImplies) {
  const Arguments arguments = read(
      "--ranks 2 --json --elements 3 cuda_allreduce_ring --algorithm direct --memory host "
      "--type double --time 5ms --warmup 1");
  EXPECT_TRUE(arguments.starts_ranks);
  EXPECT_EQ(arguments.json, "-");
  EXPECT_EQ(arguments.algorithm, "direct");
  EXPECT_EQ(arguments.memory, MemoryKind::host);
  EXPECT_THAT(arguments.sizes, ElementsAre(24));
  EXPECT_EQ(arguments.length.time, 5ms);
  EXPECT_EQ(arguments.length.warmup, 1);
}

TEST_F(GlooLines, TheBenchmarksOwnLinesKeepTheirMeaning) {
  const Arguments arguments = read("--json scatter --warmup 1 --collective reduce broadcast");
  EXPECT_FALSE(arguments.gloo);
  EXPECT_EQ(arguments.json, "scatter");
  EXPECT_THAT(arguments.collectives, ElementsAre(Collective::reduce, Collective::broadcast));
  EXPECT_EQ(arguments.memory, MemoryKind::automatic);
  EXPECT_EQ(arguments.length.time, 200ms);
  for (const char* line : {"-h", "--ranks 2 -h", "-h --ranks 2", "-h allreduce"}) {
    testing::internal::CaptureStdout();
    EXPECT_FALSE(try_line(line)) << line;
    EXPECT_THAT(testing::internal::GetCapturedStdout(), HasSubstr("--shared-path"));
  }
}

TEST_F(GlooLines, IbverbsLeadsToLibfabric) {
  const Arguments arguments =
      read("--ranks 2 -t IBverbs --ib-device mlx5_0,mlx5_1 --ib-index 3 --gpudirect reduce");
  EXPECT_EQ(arguments.options.transport, Transport::fabric);
  EXPECT_EQ(arguments.options.cards, "mlx5_0,mlx5_1");
  EXPECT_THAT(arguments.gloo.value().notes,
              testing::IsSupersetOf(
                  {HasSubstr("--ib-index has no effect"), HasSubstr("--gpudirect has no effect")}));
}

TEST_F(GlooLines, APeerDoesNotTakeThem) {
  program_.takes_gloo_lines = false;
  EXPECT_THAT_CALL([&] { read("--ranks 2 reduce"); }, throws_saying("not expected: reduce"));
}

TEST_F(GlooLines, ARefusalNamesTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"reduce --threads 2", "--threads 2 is not supported"},
      {"allreduce_bcube --base 4", "--base 4 is not supported"},
      {"pairwise_exchange --destinations 2", "--destinations 2 is not supported"},
      {"reduce_scatter --inputs 2", "--inputs 2 is not supported"},
      {"allreduce_rnig", "none of Gloo's benchmarks: allreduce_ring, "},
      {"", "needs the name of one of its benchmarks"},
      {"reduce scatter", "scatter"},
      {"sendrecv_roundtrip", "needs two ranks, not 4"},
      {"pairwise_exchange -s 3", "needs an even number of ranks"},
      {"reduce -r 4", "--rank=4 is not valid: expected a whole number from 0 to 3"},
      {"reduce -p 65536", "--redis-port=65536"},
      {"reduce -h cache:6379", "--redis-host=cache:6379"},
      {"reduce --redis-host= --shared-path /dev/null", "--shared-path=/dev/null"},
      {"reduce --redis-host=", "nowhere to meet"},
      {"reduce --elements 1e6", "--elements=1e6"},
      {"reduce --elements", "--elements"},
      {"reduce --iteration 5", "--iteration"},
      {"reduce --iteration-time soon", "--iteration-time=soon"},
      {"reduce --ca-file a --ca-path b", "--ca-file excludes --ca-path"},
      {"reduce --ranks 4", "--size excludes --ranks"},
      {"reduce --elements 1 --sizes 8", "--elements excludes --sizes"},
      {"reduce --collective reduce", "reduce excludes --collective"}};
  for (const auto& refused : cases) {
    EXPECT_THAT_CALL([&] { in_job(refused.first); }, throws_saying(refused.second));
  }
  EXPECT_THAT_CALL([&] { read("-h localhost reduce"); }, throws_saying("needs --size"));
}

TEST_F(GlooLines, ARefusalHidesAPassword) {
  for (const char* line : {"reduce -h me:hunter2@cache", "redis://me:hunter2@cache"}) {
    EXPECT_THAT_CALL([&] { in_job(line); }, ThrowsMessage<InvalidArgument>(AllOf(
                                                HasSubstr("***@"), Not(HasSubstr("hunter")))));
  }
}

}  // namespace
}  // namespace gloo_rocm::bench
