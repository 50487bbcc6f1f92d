// The host, its cgroups and its network interfaces.
#include "support/host.h"

#include <gmock/gmock.h>
#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>

#include "support/interfaces.h"
#include "support/text.h"
#include "tests/fixtures/temporary_directory.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

TEST(Host, NameIsTheKernels) {
  utsname system{};
  ASSERT_EQ(::uname(&system), 0);
  EXPECT_EQ(host_name(), system.nodename);
}

TEST(Host, ThreadsShareAnIdentity) {
  std::string other;
  std::thread([&] { other = host_identity(); }).join();
  EXPECT_FALSE(other.empty());
  EXPECT_EQ(host_identity(), other);
}

TEST(Host, UsableCoresFollowTheThreadsAffinity) {
  const int core = usable_cores().at(0);
  std::thread([core] {
    cpu_set_t mask{};
    CPU_SET(core, &mask);
    ASSERT_EQ(::sched_setaffinity(0, sizeof mask, &mask), 0);
    EXPECT_EQ(usable_cores(), std::vector{core});
  }).join();
}

TEST(Host, RandomHexHasTwoDigitsAByteAndDoesNotRepeat) {
  EXPECT_EQ(random_hex(0), "");
  EXPECT_THAT(random_hex(16), testing::MatchesRegex("[0-9a-f]{32}"));
  EXPECT_NE(random_hex(16), random_hex(16));
}

class CgroupQuota : public testing::Test {
 protected:
  void write(const std::string& path, const std::string& text) {
    const std::filesystem::path file = root_.path() + path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::app) << text << '\n';
  }

  void join_v2(const std::string& group) {
    write("/proc/self/mountinfo", "30 23 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw");
    write("/proc/self/cgroup", "0::" + group);
  }

  void join_v1(const std::string& group, const std::string& mounted = "/") {
    write("/proc/self/mountinfo", "31 23 0:27 / /cpuset rw - cgroup cgroup rw,cpuset");
    write("/proc/self/mountinfo",
          "32 23 0:28 " + mounted + " /cpu rw - cgroup cgroup rw,cpu,cpuacct");
    write("/proc/self/cgroup", "5:cpuset:/elsewhere\n4:cpu,cpuacct:" + group);
  }

  void limit_v1(const std::string& directory, const std::string& quota) {
    write(directory + "/cpu.cfs_quota_us", quota);
    write(directory + "/cpu.cfs_period_us", "100000");
  }

  std::vector<CpuQuota> quotas() const { return cpu_quotas(root_.path()); }

  // The tightest quota, or 0 if there is none.
  int quota() const {
    const std::vector<CpuQuota> all = quotas();
    return all.empty() ? 0 : std::ranges::min(all, {}, &CpuQuota::cores).cores;
  }

 private:
  TemporaryDirectory root_;
};

TEST_F(CgroupQuota, IsZeroWithoutALimit) {
  EXPECT_EQ(quota(), 0);
  join_v2("/job");
  write("/cg/job/cpu.max", "max 100000");
  write("/cg/cpu.max", "100000 0");
  join_v1("/job");
  limit_v1("/cpu/job", "-1");
  EXPECT_EQ(quota(), 0);
}

TEST_F(CgroupQuota, OfEachCgroupIsListedOnceUnderAnIdOfItsOwn) {
  join_v2("/container");
  join_v2("/container");
  write("/cg/cpu.max", "400000 100000");
  write("/cg/container/cpu.max", "400000 100000");
  ASSERT_EQ(quotas().size(), 2);
  EXPECT_NE(quotas()[0].cgroup, quotas()[1].cgroup);
}

TEST_F(CgroupQuota, IsRoundedUp) {
  join_v2("/");
  write("/cg/cpu.max", "150000 100000");
  EXPECT_EQ(quota(), 2);
}

TEST_F(CgroupQuota, IsTheTightestAmongAncestorsInVersion2) {
  join_v2("/pod/job:7/task");
  write("/cg/pod/cpu.max", "800000 100000");
  write("/cg/pod/job:7/cpu.max", "150000 50000");
  write("/cg/pod/job:7/task/cpu.max", "500000 100000");
  write("/cg/pod/sibling/cpu.max", "100000 100000");
  EXPECT_EQ(quota(), 3);
}

TEST_F(CgroupQuota, IsTheTightestAmongAncestorsInVersion1) {
  join_v1("/job/task");
  join_v2("/");
  limit_v1("/cpu/job", "400000");
  limit_v1("/cpu/job/task", "-1");
  limit_v1("/cpu/elsewhere", "100000");
  EXPECT_EQ(quota(), 4);
}

TEST_F(CgroupQuota, IsFoundWhenAContainerMountsOnlyItsSubtree) {
  join_v1("/docker/abc/task", /*mounted=*/"/docker/abc");
  limit_v1("/cpu", "600000");
  limit_v1("/cpu/task", "50000");
  EXPECT_EQ(quota(), 1);
}

InterfaceAddress interface(const char* name, const char* ip) {
  return {name, Endpoint::parse(ip, 0).value()};
}

std::string pick(std::string_view selection) {
  const std::vector available = {interface("lo", "127.0.0.1"), interface("eth1", "10.0.1.7"),
                                 interface("eth10", "10.0.10.7"), interface("ibP2", "192.168.0.7"),
                                 interface("eth1", "fd00::7")};
  return join(select_interfaces("IFNAME", selection, available), " ",
              [](const Endpoint& endpoint) { return endpoint.ip(); });
}

TEST(Interfaces, CountOnceEachAndOnlyIfThereAreSeveral) {
  const std::vector available = {interface("lo", "127.0.0.1"), interface("eth0", "10.0.0.7"),
                                 interface("eth0:1", "10.0.0.8"), interface("eth1", "10.0.1.7"),
                                 interface("eth0", "fd00::7")};
  const auto lead = [&available](const char* selection) {
    std::vector<Endpoint> addresses = select_interfaces("IFNAME", selection, available);
    const int count = put_interfaces_first(addresses, available);
    return concat(count, ": ", join(addresses, " ", [](const Endpoint& one) { return one.ip(); }));
  };
  EXPECT_EQ(lead("lo,eth0,eth1"), "2: 10.0.0.7 10.0.1.7 127.0.0.1 fd00::7");
  EXPECT_EQ(lead("lo,eth0,eth0:1"), "0: 127.0.0.1 10.0.0.7 fd00::7 10.0.0.8");
}

TEST(Interfaces, NamesAreTakenInTheirOrderAndOnce) {
  EXPECT_EQ(pick("ibP2,lo,ibP2"), "192.168.0.7 127.0.0.1");
}

TEST(Interfaces, ANameThatThisHostLacksIsSkipped) {
  EXPECT_EQ(pick("bond0,lo"), "127.0.0.1");
}

TEST(Interfaces, AnExactNameWinsOverAPrefix) {
  EXPECT_EQ(pick("eth1"), "10.0.1.7 fd00::7");
  EXPECT_EQ(pick("ETH1"), "10.0.1.7 fd00::7");
  EXPECT_EQ(pick("eth"), "10.0.1.7 10.0.10.7 fd00::7");
  EXPECT_EQ(pick("=eth,=lo"), "127.0.0.1");
}

TEST(Interfaces, ALeadingCaretExcludesTheWholeList) {
  EXPECT_EQ(pick("^lo,eth"), "192.168.0.7");
  EXPECT_EQ(pick("^lo,^eth"), "192.168.0.7");
  EXPECT_EQ(pick("^ eth1, docker"), "10.0.10.7 192.168.0.7 127.0.0.1");
}

TEST(Interfaces, ALaterCaretExcludesOneEntry) {
  EXPECT_EQ(pick("eth,^eth1,lo"), "10.0.10.7 127.0.0.1");
}

TEST(Interfaces, AddressesAndSubnetsPickWithinTheirFamily) {
  EXPECT_EQ(pick("10.0.10.7,FD00:0::7"), "10.0.10.7 fd00::7");
  EXPECT_EQ(pick("10.0.0.0/21"), "10.0.1.7");
  EXPECT_EQ(pick("10.0.0.0/20"), "10.0.1.7 10.0.10.7");
  EXPECT_EQ(pick("::/0"), "fd00::7");
  EXPECT_EQ(pick("eth1,^fc00::/7"), "10.0.1.7");
}

TEST(Interfaces, CaseBlanksAndStraySeparatorsDoNotMatter) {
  EXPECT_EQ(pick(" IBp2 , lo,\r"), "192.168.0.7 127.0.0.1");
}

TEST(Interfaces, NoMatchListsWhatThisHostHas) {
  EXPECT_THAT_CALL(
      [] { pick("eht0"); },
      throws_saying("IFNAME=eht0 matches no interface. This host has: lo (127.0.0.1), eth1 "
                    "(10.0.1.7, fd00::7), eth10 (10.0.10.7), ibP2 (192.168.0.7)."));
  for (const char* text : {",", "10.0.1.70", "^lo,eth,ib"}) {
    EXPECT_THAT_CALL([&] { pick(text); }, throws_saying("matches no interface")) << text;
  }
}

TEST(Interfaces, AMalformedEntryIsRefusedEvenIfAnotherMatches) {
  for (const std::string text : {"lo,10.0.0.0/33", "lo,10.0.0.0/", "lo,10.0/8", "lo,^"}) {
    EXPECT_THAT_CALL([&] { pick(text); }, throws_saying("IFNAME=" + text, "not valid", "lo (127"));
  }
}

TEST(Interfaces, AnAddressOfThisHostHasItsSubnet) {
  EXPECT_EQ(subnet_of("127.0.0.1"), "127.0.0.0/8");
  EXPECT_EQ(subnet_of(""), std::nullopt);
}

TEST(Interfaces, TheListHasLoopbackAndIpv4First) {
  const std::vector<InterfaceAddress> all = list_interfaces();
  EXPECT_EQ(select_interfaces("IFNAME", "lo", all).at(0).text(), "127.0.0.1:0");
  EXPECT_TRUE(
      std::ranges::is_partitioned(all, [](auto& one) { return one.address.family() == AF_INET; }));
  for (const InterfaceAddress& one : all) EXPECT_FALSE(one.address.ip().starts_with("fe80:"));
}

}  // namespace
}  // namespace gloo_rocm
