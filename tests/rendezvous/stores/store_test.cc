// The stores that need no other program: what they all must do, and then what is particular to
// each.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <filesystem>

#include "tests/fixtures/throws.h"
#include "tests/rendezvous/stores/store_fixtures.h"

namespace {
std::atomic<bool> is_rename_repeated = false;
}

// Takes the place of the C library's, to fail as NFS does when it repeats a request.
extern "C" int rename(const char* from, const char* to) noexcept {
  if (is_rename_repeated) ::renameat(AT_FDCWD, from, AT_FDCWD, to);
  return ::renameat(AT_FDCWD, from, AT_FDCWD, to);
}

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

// A job that is killed in the middle of a write leaves a hidden draft, which no rank reads.
bool has_no_key(const TemporaryDirectory& directory) {
  return std::all_of(fs::directory_iterator(directory.path()), {}, [](const auto& file) {
    return file.path().filename().string().starts_with(".");
  });
}

class AnyStore : public testing::TestWithParam<std::string> {
 protected:
  std::unique_ptr<Store> open(int rank, std::chrono::milliseconds timeout = kAmple) const {
    return open_store(url(), rank, timeout);
  }

  StoreUrl url() const {
    return GetParam() == "tcp" ? StoreUrl(port_.url()) : FileStoreUrl{directory_.path()};
  }

 private:
  TemporaryDirectory directory_;
  ReservedPort port_;
};

INSTANTIATE_TEST_SUITE_P(, AnyStore, testing::Values("file", "tcp"),
                         [](const auto& test) { return test.param; });

TEST_P(AnyStore, Conforms) {
  expect_conformance(url());
}

TEST_P(AnyStore, RanksMayWaitBeforeRankZeroStarts) {
  constexpr auto kForever = std::chrono::milliseconds::max();
  std::vector<std::future<std::string>> ranks;
  for (int rank = 1; rank <= 16; ++rank) {
    std::shared_ptr<Store> store = open(rank, kForever);
    EXPECT_FALSE(store->wait("key", 0ms));
    ranks.push_back(
        in_background([=] { return store->wait("key", kForever) ? store->get("key") : ""; }));
  }
  const auto writer = open(0, kForever);
  EXPECT_FALSE(writer->wait("key", 10ms));
  writer->set("key", "value");
  for (auto& rank : ranks) EXPECT_EQ(rank.get(), "value");
}

TEST_P(AnyStore, AReaderFollowsARestartedRankZero) {
  auto writer = open(0);
  const auto reader = open(1);
  writer->set("key", "first");
  EXPECT_EQ(reader->get("key"), "first");
  writer.reset();
  writer = open(0);
  writer->set("key", "second");
  EXPECT_EQ(reader->get("key"), "second");
}

TEST(FileStore, MakesItsDirectoryKeepsValuesPrivateAndLeavesNoFile) {
  const TemporaryDirectory parent;
  const std::string directory = parent.path() + "/new/store";
  const auto store = open_store(FileStoreUrl{directory}, 0, kAmple);
  store->set("../key", "stale");
  store->set("../key", "token");
  const std::vector<fs::directory_entry> files(fs::directory_iterator(directory), {});
  ASSERT_EQ(files.size(), 1U);
  EXPECT_EQ(files[0].status().permissions(), fs::perms::owner_read | fs::perms::owner_write);
  store->remove("../key");
  EXPECT_TRUE(fs::is_empty(directory));
}

TEST(FileStore, MayBeOpenedByAProgramButATcpStoreMayNot) {
  const TemporaryDirectory directory;
  open_store("file://" + directory.path())->set("key", "value");
  EXPECT_EQ(open_store(" FILE://" + directory.path() + "/\r\n")->get("key"), "value");
  EXPECT_THAT_CALL([] { open_store("tcp://127.0.0.1:1"); },
                   throws_saying("exists only while a group starts"));
  EXPECT_THAT_CALL([] { open_store("directory"); }, throws_saying("open_store: the URL"));
}

TEST(FileStore, ADirectoryThatCannotBeUsedIsNamed) {
  const TemporaryDirectory parent;
  const std::string path = parent.path() + "/store";
  const auto store = open_store(FileStoreUrl{path}, 0, kAmple);
  fs::remove(path);
  std::ofstream(path) << "a file";
  EXPECT_THAT_CALL([&] { store->set("key", ""); }, throws_saying<Error>("cannot write", path));
  EXPECT_THAT_CALL([&] { store->wait("key", kAmple); }, throws_saying<Error>("cannot read", path));
  EXPECT_THAT_CALL([&] { open_store(FileStoreUrl{path}, 0, kAmple); },
                   throws_saying<Error>("cannot create", path));
}

TEST(FileStore, ARenameThatSucceedsButReportsFailureIsNoError) {
  const TemporaryDirectory directory;
  const auto store = open_store(FileStoreUrl{directory.path()}, 0, kAmple);
  is_rename_repeated = true;
  EXPECT_NO_THROW(store->set("key", "value"));
  is_rename_repeated = false;
  EXPECT_EQ(store->get("key"), "value");
}

TEST(FileStore, AKilledJobRestartsWhicheverRankComesFirst) {
  const TemporaryDirectory directory;
  expect_clean_restarts([&](int rank) { return Communicator(place(rank, 3, directory)); },
                        [&] { return has_no_key(directory); });
}

TEST(MemoryStore, Conforms) {
  MemoryStore store;
  expect_conformance({&store, &store, &store});
}

TEST(PrefixStore, Conforms) {
  MemoryStore whole;
  PrefixStore store("job", whole);
  expect_conformance({&store, &store, &store});
}

TEST(PrefixStore, PutsItsPrefixAndASlashBeforeEachKey) {
  MemoryStore whole;
  PrefixStore job("job", whole), group("group 1", job);
  group.set("key", "value");
  EXPECT_EQ(whole.get("job/group 1/key"), "value");
  EXPECT_FALSE(job.wait("key", 0ms));
  EXPECT_THAT_CALL([&] { PrefixStore("job\n", whole); }, throws_saying("printable ASCII"));
}

TEST(PrefixStore, GroupsMeetInOneStoreAtOnce) {
  const TemporaryDirectory unused;
  MemoryStore whole;
  run_threads(5, [&](int index) {
    const bool is_in_pair = index < 2;
    PrefixStore store(is_in_pair ? "pair" : "trio", whole);
    const Options options = is_in_pair ? place(index, 2, unused) : place(index - 2, 3, unused);
    expect_ranks_to_add_up(Communicator(store, options));
  });
}

TEST(PrefixStore, AKilledJobRestartsWhicheverRankComesFirst) {
  const TemporaryDirectory directory;
  const auto join = [&](int rank) {
    const auto whole = open_store(FileStoreUrl{directory.path()}, rank, kAmple);
    PrefixStore store("job", *whole);
    return Communicator(store, place(rank, 3, directory));
  };
  expect_clean_restarts(join, [&] { return has_no_key(directory); });
}

}  // namespace
}  // namespace gloo_rocm
