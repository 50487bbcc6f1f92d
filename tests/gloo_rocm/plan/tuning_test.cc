#include "gloo_rocm/plan/tuning.h"

#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/plan/groups.h"

namespace gloo_rocm {
namespace {

using enum Algorithm;

Tuning parsed(const std::string& text) {
  return Tuning::parse({"TUNING", "file"}, text);
}

Tuning with_rules(const std::string& rules) {
  return parsed("gloo_rocm tuning 1\n" + rules + "\nend\n");
}

const Topology kEightInSharedMemory{hosts_of(8, 8), 8};

// Users keep such files, so this text must go on meaning what it does.
constexpr const char* kFileOfVersion1 = R"(gloo_rocm tuning 1
# ranks hosts links   memory collective     from       algorithm
8       1     shm     host   allreduce      100        star
8       1     shm     host   allreduce      4096       auto
8       1     shm     host   allreduce      8589934592 relay
8       1     shm     device allgather      0          ring
8       2     sockets host   broadcast      0          tree
end
)";

TEST(TuningFile, OfVersion1AppliesEachRuleFromItsSizeOn) {
  const Tuning tuning = parsed(kFileOfVersion1);
  const auto at = [&](std::size_t bytes) {
    return tuning.choose({.bytes = bytes}, kEightInSharedMemory);
  };
  EXPECT_EQ(at(99), all_pairs);
  EXPECT_EQ(at(100), star);
  EXPECT_EQ(at(4095), star);
  EXPECT_EQ(at(1 << 20), direct);
  EXPECT_EQ(at(std::size_t{1} << 40), relay);
  EXPECT_EQ(tuning.choose({Collective::allgather, 8, Order::any, true}, kEightInSharedMemory),
            ring);
  EXPECT_EQ(tuning.choose({Collective::broadcast}, {hosts_of(8, 4), 8, true}), tree);
}

TEST(TuningFile, LeavesOtherGroupsAndCallsAlone) {
  const Tuning tuning = with_rules("8 1 shm host allreduce 0 star");
  EXPECT_NE(tuning.choose({}, {hosts_of(7, 7), 7}), star);
  EXPECT_NE(tuning.choose({}, {hosts_of(8, 8), 8, true}), star);
  EXPECT_NE(tuning.choose({.is_on_device = true}, kEightInSharedMemory), star);
  EXPECT_NE(tuning.choose({Collective::barrier}, kEightInSharedMemory), star);
}

TEST(TuningFile, NeverLoosensTheOrderOrTakesWhatACallCannotUse) {
  const Tuning tuning = with_rules(
      "8 1 shm host allreduce 0 ring\n 8 1 shm host barrier 0 recursive_doubling\n"
      "8 1 shm host allgather 0 bruck\n 20 1 shm host allreduce 0 ring");
  EXPECT_EQ(tuning.choose({}, kEightInSharedMemory), all_pairs);
  EXPECT_EQ(tuning.choose({Collective::barrier}, kEightInSharedMemory), recursive_doubling);
  EXPECT_EQ(tuning.choose({Collective::allgather}, kEightInSharedMemory), bruck);
  EXPECT_EQ(
      tuning.choose({.collective = Collective::allgather, .is_uneven = true}, kEightInSharedMemory),
      direct);
  const Topology twenty{hosts_of(20, 20), 20};
  EXPECT_EQ(tuning.choose({}, twenty), ring);
  EXPECT_EQ(tuning.choose({.loosest_order = Order::by_rank}, twenty), bruck);
}

TEST(TuningFile, IsTheSameHoweverItWasSavedOrJoined) {
  const std::string clean =
      with_rules("2 1 shm host reduce 0 direct\n3 1 shm host gather 9 tree").describe();
  const std::string typed =
      "\xef\xbb\xbf GLOO_ROCM  Tuning 1\r\n\r\n3,1,SHM,Host,Gather,9,Tree,\r\nEnd\r\n"
      "# joined by cat\n\xef\xbb\xbfgloo_rocm tuning 1\n\t2 1 shm host reduce 0 direct # fast\nend";
  EXPECT_EQ(parsed(typed).describe(), clean);
  EXPECT_EQ(
      parsed("gloo_rocm tuning 1\r2 1 shm host reduce 0 direct\r3 1 shm host gather 9 tree\rend")
          .describe(),
      clean);
  EXPECT_NE(parsed(kFileOfVersion1).describe(), clean);
  EXPECT_EQ(with_rules("").describe(), Tuning().describe());
}

TEST(TuningFile, WithADamagedRuleIsRefusedWithItsLineAndTheCause) {
  for (const auto& [rule, cause] : std::vector<std::pair<std::string, std::string>>{
           {"8 1 shm host allreduce 9", "it has 6 words"},
           {"0 1 shm host allreduce 9 star", "ranks=0"},
           {"8 9 sockets host allreduce 9 star", "hosts=9"},
           {"8 2 shm host allreduce 9 star", "shared memory does not join hosts"},
           {"8 1 tcp host allreduce 9 star", "shm, sockets"},
           {"8 1 shm gpu allreduce 9 star", "host, device"},
           {"8 1 shm host alreduce 9 star", "collective=alreduce"},
           {"8 1 shm host allreduce -9 star", "a number of bytes"},
           {"8 1 shm host allreduce 99999999999999999999 star", "a number of bytes"},
           {"8 1 shm host allreduce 9 stra", "algorithm=stra"},
           {"8 1 shm host allreduce 9 tree", "allreduce has no algorithm tree"},
           {"8 1 shm host reduce 8 direct", "sizes must grow, but 8 follows 8"},
           {"4 1 shm host reduce 9 direct", "an earlier list has rules for the same reduce"},
       }) {
    EXPECT_THAT_CALL(
        [&] { with_rules("4 1 shm host reduce 0 star\n8 1 shm host reduce 8 star\n\n" + rule); },
        throws_saying("TUNING=file, line 5: ", cause));
  }
}

TEST(TuningFile, KnowsWhenItHasNothingForAGroup) {
  const Topology two{.hosts = Hosts({0, 0}), .size = 2};
  EXPECT_FALSE(Tuning().is_for_others_than(two));
  EXPECT_FALSE(with_rules("2 1 shm host reduce 0 star").is_for_others_than(two));
  EXPECT_TRUE(with_rules("2 1 sockets host reduce 0 star").is_for_others_than(two));
  EXPECT_TRUE(with_rules("3 1 shm host reduce 0 star").is_for_others_than(two));
}

TEST(TuningFile, WithAZeroedStretchIsRefusedAtItsLine) {
  const std::string whole = "gloo_rocm tuning 1\r\n2 1 shm host reduce 2048 direct\r\nend\r\n";
  const auto refusal = throws_saying("line 2: it holds NUL bytes");
  EXPECT_THAT_CALL([&] { parsed(std::string(whole).replace(whole.find("48"), 1, 1, '\0')); },
                   refusal);
}

TEST(TuningFile, InUtf16IsRefusedAsSuch) {
  for (const std::string start : {"", "\r\n"}) {
    std::string little_endian = "\xff\xfe";
    std::string big_endian = "\xfe\xff";
    for (const char letter : start + kFileOfVersion1) {
      little_endian += {letter, '\0'};
      big_endian += {'\0', letter};
    }
    EXPECT_THAT_CALL([&] { parsed(little_endian); }, throws_saying("is UTF-16 and not UTF-8"));
    EXPECT_THAT_CALL([&] { parsed(big_endian); }, throws_saying("is UTF-16 and not UTF-8"));
  }
}

TEST(TuningFile, ThatIsCutShortAnywhereOrIsAnotherKindIsRefused) {
  const std::string whole = kFileOfVersion1;
  for (std::size_t length = 0; length + 1 < whole.size(); ++length)
    EXPECT_THAT_CALL([&] { parsed(whole.substr(0, length)); }, throws_saying("TUNING=file, line "));
  EXPECT_THAT_CALL([&] { parsed(whole.substr(0, whole.size() - 4)); },
                   throws_saying("line 7", "cut short"));
  EXPECT_THAT_CALL([] { parsed("{\"version\": 1}"); },
                   throws_saying("line 1: expected 'gloo_rocm tuning 1'"));
  EXPECT_THAT_CALL([] { parsed("gloo_rocm tuning 2\nend"); },
                   throws_saying("version 2", "reads version 1"));
  EXPECT_THAT_CALL([] { Tuning::load({"TUNING", "/"}); }, throws_saying("TUNING=/ cannot be read"));
}

}  // namespace
}  // namespace gloo_rocm
