// Certificate files that change while a job runs.

#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"
#include "tests/fixtures/warnings.h"
#include "tests/transport/connection.h"
#include "tests/transport/identity.h"

namespace gloo_rocm {
namespace {

namespace fs = std::filesystem;

class Renewal : public testing::Test {
 protected:
  Renewal() { write_all(old_, old_ca_); }

  std::string path(const std::string& name) const { return concat(files_.path(), "/", name); }
  void write(const std::string& name, const std::string& text) const {
    std::ofstream(path(name)) << text;
  }

  void write_all(const Identity& own, const Identity& ca, const std::string& prefix = "") const {
    write(prefix + "cert", own.certificate());
    write(prefix + "key", own.key());
    write(prefix + "ca", ca.certificate());
  }

  Credentials credentials(const std::string& prefix = "") const {
    return {"",
            {"CERT", path(prefix + "cert")},
            {"KEY", path(prefix + "key")},
            {{"CA", path(prefix + "ca")}}};
  }

  bool links(const Tls& tls, const Identity& peer, const Identity& peers_ca) const {
    write_all(peer, peers_ca, "peer's ");
    const std::unique_ptr<Tls> other = Tls::load(credentials("peer's "));
    std::array<Descriptor, 2> ends = socket_pair();
    std::atomic<int> accepted = 0;
    run_threads(2, [&](int rank) {
      const Descriptor socket = std::move(ends[rank]);
      try {
        authenticate(rank == 0 ? tls : *other, socket.get(), as_rank(rank));
        ++accepted;
      } catch (const Error&) {
        return;
      }
    });
    return accepted == 2;
  }

  // The two CAs' certificates and trust have nothing in common.
  std::string in_use(const Tls& tls) const {
    return concat(links(tls, old_, old_ca_) ? "old" : "", links(tls, new_, new_ca_) ? "new" : "");
  }

  TemporaryDirectory files_;
  const Identity old_ca_{"old CA", {.is_ca = true}};
  const Identity new_ca_{"new CA", {.is_ca = true}};
  const Identity old_{"old", {.issuer = &old_ca_}};
  const Identity new_{"new", {.issuer = &new_ca_}};
};

TEST_F(Renewal, TakesEffectOnceTheLastFileIsRenamedIntoPlace) {
  std::array<std::string, 3> order{"ca", "cert", "key"};
  do {
    write_all(old_, old_ca_);
    const auto tls = Tls::load(credentials());
    write_all(new_, new_ca_, "next ");
    for (const std::string& name : order) {
      EXPECT_EQ(in_use(*tls), "old") << "before " << name << " of " << join(order, ", ");
      fs::rename(path("next " + name), path(name));
    }
    EXPECT_EQ(in_use(*tls), "new");
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(Renewal, FollowsTheSymbolicLinkThatKubernetesTurns) {
  for (const char* directory : {"1", "2"}) fs::create_directory(path(directory));
  write_all(old_, old_ca_, "1/");
  write_all(new_, new_ca_, "2/");
  fs::create_symlink("1", path("..data"));
  for (const char* name : {"cert", "key", "ca"})
    fs::create_symlink(concat("..data/", name), path(concat("tls.", name)));
  const auto tls = Tls::load(credentials("tls."));
  fs::create_symlink("2", path("..data_tmp"));
  fs::rename(path("..data_tmp"), path("..data"));
  EXPECT_EQ(in_use(*tls), "new");
}

TEST_F(Renewal, KeepsTheEarlierFilesWhileTheNewOnesCannotBeUsed) {
  const auto tls = Tls::load(credentials());
  const auto expect_old = [&](const char* warning) {
    EXPECT_THAT(warnings_of([&] { EXPECT_EQ(in_use(*tls), "old"); }), testing::HasSubstr(warning));
  };
  write_all(Identity("early", {.issuer = &new_ca_, .first_day = 1, .last_day = 2}), new_ca_);
  expect_old("not yet valid");
  write_all(Identity("server", {.issuer = &new_ca_, .usage = "serverAuth"}), new_ca_);
  expect_old("purpose");
  write_all(new_, new_ca_);
  write("cert", new_.certificate().substr(0, 200));
  expect_old("damaged certificate");
  write("cert", "");
  expect_old("no PEM certificate");
  fs::remove(path("cert"));
  expect_old("no longer a file");
  ASSERT_EQ(::mkfifo(path("cert").c_str(), 0600), 0);
  expect_old("no longer a file");
  fs::remove(path("cert"));
  write("cert", new_.certificate());
  EXPECT_EQ(in_use(*tls), "new");
}

TEST_F(Renewal, SeesAFileChangeInADirectoryOfCas) {
  fs::create_directory(path("cas"));
  write("cas/bundle", old_ca_.certificate());
  Credentials files = credentials();
  files.authorities[0].path = path("cas");
  const auto tls = Tls::load(files);
  EXPECT_FALSE(links(*tls, new_, old_ca_));
  write("cas/bundle", old_ca_.certificate() + new_ca_.certificate());
  EXPECT_TRUE(links(*tls, new_, old_ca_));
}

TEST_F(Renewal, KeepsAKeyFromAPipeAndFindsRelativePathsFromAnotherDirectory) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const Descriptor out(ends[0]);
  const std::string key = old_.key();
  ASSERT_EQ(::write(Descriptor(ends[1]).get(), key.data(), key.size()), key.size());
  const fs::path directory = fs::current_path();
  fs::current_path(files_.path());
  const auto tls =
      Tls::load({"", {"CERT", "cert"}, {"KEY", concat("/dev/fd/", ends[0])}, {{"CA", "ca"}}});
  fs::current_path(directory);
  write("ca", old_ca_.certificate() + new_ca_.certificate());
  EXPECT_TRUE(links(*tls, new_, old_ca_));
}

// Messages have links of their own, which the first message opens.
TEST_F(Renewal, ServesTheNewLinksOfARunningGroupAndLeavesOpenLinksAlone) {
  for (const int renewed_ranks : {1, 2}) {
    const TemporaryDirectory store;
    run_threads(2, [&](int rank) {
      const std::string own = concat(rank, " ");
      write_all(old_, old_ca_, own);
      Communicator comm(place(rank, 2, store,
                              {.transport = Transport::tls,
                               .tls_cert = path(own + "cert"),
                               .tls_key = path(own + "key"),
                               .tls_ca = path(own + "ca")}));
      comm.barrier();
      if (rank < renewed_ranks) write_all(new_, new_ca_, own);
      comm.barrier();
      int number = rank;
      const auto exchange = [&] {
        comm.barrier();
        rank == 1 ? comm.send(std::span(&number, 1), 0) : void(comm.recv(std::span(&number, 1), 1));
        comm.barrier();
      };
      if (renewed_ranks == 2) {
        exchange();
        EXPECT_EQ(number, 1);
      } else {
        EXPECT_THAT_CALL(exchange, throws_saying<MismatchError>("not signed by a CA"));
      }
    });
  }
}

}  // namespace
}  // namespace gloo_rocm
