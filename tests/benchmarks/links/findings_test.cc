// What --links makes of clusters whose figures are made up.

#include "benchmarks/links/findings.h"

#include <functional>
#include <random>
#include <sstream>

#include <gmock/gmock.h>

#include "benchmarks/links/faults.h"
#include "benchmarks/links/print.h"
#include "benchmarks/links/tcp_counters.h"
#include "support/text.h"

namespace gloo_rocm::bench {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

// Changes a sound link's figures. The first pass is 0.
using Flaw = std::function<void(Link& link, int from, int to, int pass)>;

LinkSurvey survey_with(int hosts, const Flaw& flaw) {
  std::vector<Node> nodes;
  for (int host = 0; host < hosts; ++host) nodes.push_back({host, concat("node", host)});
  LinkSurvey survey{nodes};
  int pass = 0;
  const auto measure = [&] {
    LinkMatrix links(hosts);
    for (const Direction link : links.directions()) {
      links[link] = {.bandwidth = 2.1, .latency = 20, .loss = 0, .measurements = 1};
      flaw(links[link], link.from, link.to, pass);
    }
    ++pass;
    return links;
  };
  survey.links = measure();
  confirm_suspects(survey.links, [&](const Suspects& /*suspects*/) { return measure(); });
  return survey;
}

std::vector<std::string> sentences_of(int hosts, const Flaw& flaw) {
  std::vector<std::string> texts;
  for (const Finding& finding : findings_of(survey_with(hosts, flaw)))
    texts.push_back(finding.text);
  return texts;
}

Flaw slow_where(const std::function<bool(int from, int to)>& is_slow) {
  return [is_slow](Link& link, int from, int to, int /*pass*/) {
    if (is_slow(from, to)) link.bandwidth = 0.012;
  };
}

TEST(LinkFindings, ASlowDirectionIsNamedWithItsFigures) {
  EXPECT_THAT(sentences_of(4, slow_where([](int from, int to) { return from == 1 && to == 3; })),
              ElementsAre("slow link: rank 1 (node1) to rank 3 (node3), 0.012 GB/s against a "
                          "median of 2.1"));
  EXPECT_THAT(sentences_of(4, slow_where([](int from, int to) { return from * to == 3; })),
              ElementsAre(StartsWith("slow link: rank 1 (node1) to rank 3 (node3) and back, ")));
}

TEST(LinkFindings, ASlowHostIsOneFindingInAClusterOfAnySize) {
  for (const int hosts : {3, 4, 5, 40}) {
    EXPECT_THAT(
        sentences_of(hosts, slow_where([](int from, int to) { return from == 2 || to == 2; })),
        ElementsAre(StartsWith("slow host: rank 2 (node2), sending and receiving on all ")));
    EXPECT_THAT(sentences_of(hosts, slow_where([](int /*from*/, int to) { return to == 0; })),
                ElementsAre(StartsWith("slow host: rank 0 (node0), receiving on all ")));
  }
}

TEST(LinkFindings, HalfOfTheHostsMayBeSlow) {
  EXPECT_THAT(sentences_of(4, slow_where([](int from, int to) { return from > 1 || to > 1; })),
              ElementsAre(StartsWith("slow host: rank 2 (node2), sending and receiving"),
                          StartsWith("slow host: rank 3 (node3), sending and receiving")));
}

TEST(LinkFindings, ASlowLinkIsFoundBesideASlowHost) {
  const auto is_slow = [](int from, int to) { return from == 5 || (from == 0 && to == 1); };
  EXPECT_THAT(sentences_of(8, slow_where(is_slow)),
              ElementsAre(StartsWith("slow host: rank 5 (node5), sending on all 7 links"),
                          StartsWith("slow link: rank 0 (node0) to rank 1 (node1), ")));
}

TEST(LinkFindings, TwoHostsDoNotPretendToKnowTheCause) {
  EXPECT_THAT(sentences_of(2, slow_where([](int from, int /*to*/) { return from == 0; })),
              ElementsAre(HasSubstr("cannot be told from a fault of a host")));
  EXPECT_THAT(describe_health(survey_with(2, slow_where([](int, int) { return true; }))),
              HasSubstr("slows both directions alike would not show"));
}

TEST(LinkFindings, LossIsTheCauseOnlyIfItStaysAtALowRate) {
  for (const int losses_at_low_rate : {0, 1}) {
    const auto flaw = [&](Link& link, int from, int to, int /*pass*/) {
      if (from == 2 && to == 0) link = {0.1, 20, 0.03, losses_at_low_rate, 0, 1};
    };
    EXPECT_THAT(
        sentences_of(4, flaw),
        ElementsAre(StartsWith(losses_at_low_rate == 0
                                   ? "slow link: rank 2"
                                   : "lossy link: rank 2 (node2) to rank 0 (node0), 3.0%")));
  }
}

TEST(LinkFindings, ALongRoundTripAndWrongDataAreNamed) {
  const auto flaw = [](Link& link, int from, int to, int pass) {
    if (from * to == 2) link.latency = 900;
    if (from == 0 && to == 3 && pass == 0) link.wrong_bytes = 1;
  };
  EXPECT_THAT(
      sentences_of(4, flaw),
      ElementsAre("wrong data: rank 0 (node0) to rank 3 (node3), 1 wrong byte",
                  "high latency: rank 1 (node1) to rank 2 (node2) and back, 900 us against a "
                  "median of 20"));
}

TEST(LinkFindings, APassingDipIsNone) {
  EXPECT_THAT(sentences_of(4,
                           [](Link& link, int from, int /*to*/, int pass) {
                             if (from == 1 && pass < kMeasurements - 1) link.bandwidth = 0.1;
                           }),
              IsEmpty());
}

TEST(LinkFindings, ALinkThatIsSlowOnlyBesideOtherSuspectsIsNone) {
  const auto flaw = [](Link& link, int from, int to, int pass) {
    const int last_slow_pass = from == 0 ? kMeasurements - 1 : kMeasurements - 2;
    if (from % 2 == 0 && to == from + 1 && pass <= last_slow_pass) link.bandwidth = 0.5;
  };
  EXPECT_THAT(sentences_of(8, flaw), IsEmpty());
}

TEST(LinkFindings, ADipOfAllLinksDoesNotClearALinkThatIsFarTooSlow) {
  const auto flaw = [](Link& link, int from, int to, int pass) {
    if (pass == 1 || (from == 1 && to == 3)) link.bandwidth = 0.012;
  };
  EXPECT_THAT(sentences_of(4, flaw),
              ElementsAre(StartsWith("slow link: rank 1 (node1) to rank 3")));
}

TEST(LinkFindings, ALoadThatBeginsOnAllLinksDuringTheRunIsNone) {
  const auto flaw = [](Link& link, int from, int to, int pass) {
    if (pass > 0 || from + to == 3) link.bandwidth = 0.5;
  };
  EXPECT_THAT(sentences_of(4, flaw), IsEmpty());
  EXPECT_THAT(describe_health(survey_with(4, flaw)), HasSubstr("the links are uneven"));
}

TEST(LinkFindings, NoiseIsNoneAndTheLinksAreCalledEven) {
  for (int seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    std::uniform_real_distribution noise(0.75, 1.25);
    const LinkSurvey survey = survey_with(3 + seed, [&](Link& link, int, int, int) {
      link.bandwidth *= noise(random);
      link.latency *= noise(random);
    });
    EXPECT_THAT(findings_of(survey), IsEmpty());
    EXPECT_THAT(describe_health(survey), HasSubstr("links are even"));
  }
}

TEST(LinkMatrices, ALargeClusterGetsAShortLineForEachHost) {
  std::ostringstream out;
  print_matrices(
      out, survey_with(200, slow_where([](int from, int to) { return from == 7 && to == 199; })));
  std::istringstream lines(out.str());
  std::vector<std::string> marked;
  for (std::string line; std::getline(lines, line);) {
    EXPECT_LE(line.size(), 110U);
    if (line.ends_with('S')) marked.push_back(line);
  }
  EXPECT_THAT(marked, ElementsAre(StartsWith("    7 node7 ")));
}

TEST(TcpCounters, ASegmentThatArrivedTwiceWasNotLost) {
  std::istringstream snmp("Ip: OutSegs\nIp: 1\nTcp: MaxConn OutSegs RetransSegs\nTcp: -1 900 12\n");
  std::istringstream netstat("TcpExt: TCPDSACKRecvSegs\nTcpExt: 5\n");
  const TcpCounters counters = parse_tcp_counters(snmp, netstat);
  EXPECT_EQ(counters.sent, 900);
  EXPECT_EQ(counters.lost, 7);
}

}  // namespace
}  // namespace gloo_rocm::bench
