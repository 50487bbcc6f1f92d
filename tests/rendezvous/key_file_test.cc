#include "rendezvous/job_key.h"

#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <latch>

#include "tests/fixtures/ranks.h"
#include "tests/fixtures/scoped_environment.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using std::filesystem::perms;

class KeyFile : public testing::Test {
 protected:
  void write(const std::string& text, mode_t mode = 0600) const {
    std::filesystem::create_directories(directory_);
    std::ofstream(path_) << text;
    ASSERT_EQ(::chmod(path_.c_str(), mode), 0);
  }

  std::string read() const { return read_or_create_key_file(path_); }

  TemporaryDirectory home_;
  const std::string directory_ = home_.path() + "/.config/gloo_rocm";
  const std::string path_ = directory_ + "/key";
};

TEST_F(KeyFile, IsInTheUsersConfigurationDirectory) {
  const auto path_with = [](const char* configuration) {
    const ScopedEnvironment variables({{"HOME", "/home/a"}, {"XDG_CONFIG_HOME", configuration}});
    return key_file_path();
  };
  EXPECT_EQ(path_with("/shared/b\r"), "/shared/b/gloo_rocm/key");
  EXPECT_EQ(path_with(""), "/home/a/.config/gloo_rocm/key");
  EXPECT_EQ(path_with("relative"), "/home/a/.config/gloo_rocm/key");
}

TEST_F(KeyFile, IsMadeOnceForAllWhoComeAtOnceAndForItsOwnerAlone) {
  constexpr int kRanks = 32;
  std::vector<std::string> keys(kRanks);
  std::latch ready(kRanks);
  const mode_t old_mask = ::umask(0);
  run_threads(kRanks, [&](int rank) {
    ready.arrive_and_wait();
    keys[rank] = read();
  });
  ::umask(old_mask);
  EXPECT_THAT(keys[0], testing::MatchesRegex("[0-9a-f]{64}"));
  EXPECT_THAT(keys, testing::Each(keys[0]));
  EXPECT_EQ(std::filesystem::status(path_).permissions(), perms::owner_read | perms::owner_write);
  EXPECT_EQ(std::filesystem::status(directory_).permissions(), perms::owner_all);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(directory_), {}), 1);
  EXPECT_NE(read_or_create_key_file(home_.path() + "/other"), keys[0]);
}

TEST_F(KeyFile, MayHaveAnyLineEnd) {
  for (const char* end : {"", "\n", "\r\n", " \t\n\n"}) {
    write(std::string("0123456789abcdef") + end);
    EXPECT_EQ(read(), "0123456789abcdef");
  }
}

TEST_F(KeyFile, ThatOthersCanReadOrWriteIsRefused) {
  for (const mode_t mode : {0640, 0604, 0620}) {
    write("0123456789abcdef", mode);
    EXPECT_THAT_CALL([&] { read(); }, throws_saying(path_, "open to other users", "chmod 600"));
  }
}

TEST_F(KeyFile, ThatHoldsNoKeyIsRefused) {
  for (const std::string& text : {std::string(), std::string("short\n"), std::string(5000, 'x')}) {
    write(text);
    EXPECT_THAT_CALL([&] { read(); }, throws_saying(path_, "holds no key", "Remove it"));
  }
  std::filesystem::remove(path_);
  ASSERT_EQ(::mkfifo(path_.c_str(), 0600), 0);
  EXPECT_THAT_CALL([&] { read(); }, throws_saying(path_, "is not a file"));
}

TEST_F(KeyFile, ThatIsADanglingLinkIsCalledOne) {
  std::filesystem::create_directories(directory_);
  std::filesystem::create_symlink(home_.path() + "/target", path_);
  EXPECT_THAT_CALL([&] { read(); }, throws_saying(path_, "symbolic link", "Restore its target"));
  const std::string key = read_or_create_key_file(home_.path() + "/target");
  EXPECT_EQ(read(), key);
}

TEST_F(KeyFile, ThatCannotBeMadeSaysWhatToSet) {
  for (const char* path : {"/proc/gloo_rocm/key", "/dev/null/gloo_rocm/key"}) {
    EXPECT_THAT_CALL([&] { read_or_create_key_file(path); },
                     throws_saying(path, "XDG_CONFIG_HOME", "GLOO_ROCM_TRUST_NETWORK=1"));
  }
}

}  // namespace
}  // namespace gloo_rocm
