// The files that a trace leaves, whatever becomes of the process or the disk.
#include "support/trace.h"

#include <gmock/gmock.h>

#include <fstream>
#include <thread>

#include "support/log.h"
#include "tests/fixtures/child_process.h"
#include "tests/fixtures/temporary_directory.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::SizeIs;
using Events = std::vector<std::string>;

// The file's events, having checked that they form one array and that none straddles two pages.
Events events_in(const std::filesystem::path& path) {
  Events events;
  std::ifstream file(path);
  bool is_closed = false;
  std::size_t offset = 0;
  for (std::string line; std::getline(file, line); offset += line.size() + 1) {
    EXPECT_FALSE(is_closed);
    EXPECT_EQ(offset / 4096, (offset + line.size()) / 4096);
    is_closed = line == "]";
    if (is_closed || line.find_first_not_of(' ') == std::string::npos) continue;
    EXPECT_TRUE(line.starts_with(events.empty() ? "[{" : ",{") && line.ends_with('}')) << line;
    events.push_back(line.substr(1));
  }
  EXPECT_TRUE(is_closed);
  return events;
}

std::int64_t number_in(const std::string& event, const std::string& key) {
  return std::stoll(event.substr(event.find('"' + key + "\":") + key.size() + 3));
}

class Traces : public testing::Test {
 protected:
  std::shared_ptr<Trace> open(int rank = 0) const { return Trace::open("TRACE", path_, rank); }

  void record(Trace& trace, std::string_view details = "") const {
    trace.record("world", "barrier", details, start_, start_ + 5ms, false);
  }

  std::vector<Events> files() const {
    std::vector<Events> all;
    for (const auto& file : std::filesystem::directory_iterator(path_)) {
      all.push_back(events_in(file));
    }
    return all;
  }

  const TemporaryDirectory directory_;
  const std::string path_ = directory_.path() + "/not/yet/made";
  const RealClock::time_point start_ = RealClock::now();
};

TEST_F(Traces, NameTheRankAndTheRowAndGiveTheTimeOfDay) {
  const auto trace = open(3);
  EXPECT_THAT(files(), SizeIs(0));
  record(*trace, "#7");
  trace->record("world", "send", "to 1", start_, start_ + 2ms, true);

  const Events events = files().at(0);
  ASSERT_THAT(
      events,
      ElementsAre(AllOf(HasSubstr("process_name"), HasSubstr(R"({"name":"rank 3"})")),
                  AllOf(HasSubstr("thread_name"), HasSubstr(R"({"name":"world"})")),
                  AllOf(HasSubstr(R"("ph":"X","name":"barrier")"),
                        HasSubstr(R"("dur":5000,"args":{"details":"#7"})")),
                  HasSubstr(R"("ph":"b","name":"send")"), HasSubstr(R"("ph":"e","name":"send")")));
  EXPECT_EQ(number_in(events[1], "tid"), number_in(events[2], "tid"));
  EXPECT_EQ(number_in(events[4], "ts") - number_in(events[3], "ts"), 2000);
  EXPECT_LE(std::abs(number_in(events[2], "ts") / 1'000'000 - std::time(nullptr)), 60);
}

TEST_F(Traces, OfTwoJobsShareNeitherFileNorRow) {
  const auto first = open();
  const auto second = open();
  record(*first);
  record(*second);
  const std::vector<Events> both = files();
  ASSERT_THAT(both, ElementsAre(SizeIs(3), SizeIs(3)));
  EXPECT_NE(number_in(both[0][2], "tid"), number_in(both[1][2], "tid"));
}

TEST_F(Traces, EscapeAndShortenText) {
  const auto trace = open();
  record(*trace, "\"\\\n\xc3\xa9 \xff \xed\xa0\x80 \xc3");
  const std::string endless(10'000, '\1');
  trace->record(endless, endless, endless, start_, start_, true);
  const Events events = files().at(0);
  EXPECT_THAT(events.at(2), HasSubstr(R"("\"\\\u000a)"
                                      "\xc3\xa9"
                                      R"( \ufffd \ufffd\ufffd\ufffd \ufffd")"));
  EXPECT_THAT(events.at(4), testing::EndsWith(R"(\u0001..."}})"));
}

TEST_F(Traces, KeepEveryRecordOfEveryThreadOfAKilledProcess) {
  ChildProcess killed([&] {
    const auto trace = open();
    const auto work = [&] {
      for (int count = 0; count < 200; ++count) record(*trace);
    };
    std::thread other(work);
    work();
    other.join();
    ::raise(SIGKILL);
  });
  EXPECT_FALSE(killed.succeeds());
  EXPECT_THAT(files(), ElementsAre(SizeIs(2 + 400)));
}

TEST_F(Traces, GetNothingFromAForkedChild) {
  const auto trace = open();
  const auto unused = open();
  record(*trace);
  ChildProcess child([&] {
    record(*trace);
    record(*unused);
  });
  EXPECT_TRUE(child.succeeds());
  EXPECT_THAT(files(), ElementsAre(SizeIs(3)));
}

TEST_F(Traces, EndWholeWithOneWarningWhenThereIsNoRoom) {
  ChildProcess confined([&] {
    std::vector<std::string> warnings;
    set_log_level(LogLevel::warning);
    set_log_callback([&](LogLevel, std::string_view message) { warnings.emplace_back(message); });
    const auto fill = [&](Trace& trace) {
      for (int count = 0; count < 100; ++count) record(trace);
    };
    // A limit that the trace has not seen cuts a write short, as a full disk does.
    const auto unaware = open();
    const rlimit limit{6000, 6000};
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &limit), 0);
    fill(*open());
    std::signal(SIGXFSZ, SIG_IGN);
    fill(*unaware);
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("ulimit -f"), HasSubstr("cannot write")));
  });
  EXPECT_TRUE(confined.succeeds());
  EXPECT_THAT(files(), AllOf(SizeIs(2), Each(SizeIs(testing::Gt(20)))));
}

TEST_F(Traces, AreRefusedWhereNoFileCanBeMade) {
  EXPECT_THAT_CALL([] { Trace::open("TRACE", "/dev/null/x", 0); },
                   throws_saying("TRACE=/dev/null/x", "Not a directory"));
  EXPECT_THAT_CALL([] { Trace::open("TRACE", "/proc", 0); },
                   throws_saying("TRACE=/proc", "cannot create /proc/rank0-"));
}

}  // namespace
}  // namespace gloo_rocm
