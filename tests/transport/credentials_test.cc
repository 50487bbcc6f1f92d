// Groups that start with secrets and certificates, good and bad.

#include <unistd.h>

#include <fstream>

#include "support/descriptor.h"
#include "support/parse.h"
#include "support/text.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/scoped_environment.h"
#include "tests/fixtures/throws.h"
#include "tests/transport/identity.h"

namespace gloo_rocm {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;

class WithCredentials : public testing::Test {
 protected:
  std::string save(const std::string& text) {
    std::string path = concat(files_.path(), "/", ++saved_, ".pem");
    std::ofstream(path) << text;
    return path;
  }

  Options holding(const Identity& identity) {
    return {.tls_cert = save(identity.certificate()),
            .tls_key = save(identity.key()),
            .tls_ca = save(ca_.certificate())};
  }

  // Each rank's MismatchError, or "works".
  static std::vector<std::string> start(std::vector<Options> ranks,
                                        Transport transport = Transport::tls) {
    const TemporaryDirectory directory;
    const int size = static_cast<int>(ranks.size());
    std::vector<std::string> outcomes(size);
    run_threads(size, [&](int rank) {
      try {
        ranks[rank].transport = transport;
        Communicator comm(place(rank, size, directory, ranks[rank]));
        int total = 1;
        comm.allreduce({&total, 1});
        outcomes[rank] = total == size ? "works" : "wrong";
      } catch (const MismatchError& error) {
        outcomes[rank] = error.what();
      }
    });
    return outcomes;
  }

  // A group of one loads its files too.
  static auto loading(Options options) {
    options.rank = 0;
    options.size = 1;
    return [options] { Communicator{options}; };
  }

  ScopedEnvironment environment_;
  TemporaryDirectory files_;
  int saved_ = 0;
  const Identity ca_{"our CA", {.is_ca = true}};
  const Identity node_{"node", {.issuer = &ca_}};
};

TEST_F(WithCredentials, EachRankMayHaveItsOwnCertificateOrShareOne) {
  const Identity other("other", {.issuer = &ca_, .usage = "serverAuth,clientAuth"});
  EXPECT_THAT(start({holding(node_), holding(other), holding(node_)}), Each("works"));
}

TEST_F(WithCredentials, PyTorchsVariablesServe) {
  const Options files = holding(node_);
  for (const auto& [name, ca] : {std::pair{"CA_FILE", *files.tls_ca}, {"CA_PATH", files_.path()}}) {
    const ScopedEnvironment variables(
        {{"GLOO_DEVICE_TRANSPORT_TCP_TLS_CERT", *files.tls_cert},
         {"GLOO_DEVICE_TRANSPORT_TCP_TLS_PKEY", *files.tls_key + "\r"},
         {concat("GLOO_DEVICE_TRANSPORT_TCP_TLS_", name), ca}});
    EXPECT_THAT(start({{}, files}), Each("works")) << name;
  }
}

TEST_F(WithCredentials, PemFilesLoadAsPeopleSaveThem) {
  const Identity middle("middle", {.issuer = &ca_, .is_ca = true});
  const Identity leaf("leaf", {.issuer = &middle});
  const std::string chain = leaf.certificate() + middle.certificate();
  const auto with_lines = [](const char* before, const char* end) {
    return [=](const std::string& text) {
      return join(split(text, "\n"), "", [=](auto line) { return concat(before, line, end); });
    };
  };
  const std::function<std::string(const std::string&)> forms[] = {
      with_lines("", "\r\n"), with_lines("    ", " \n"),
      [](const std::string& text) { return "Bag Attributes\n    name: x\n\n" + text + "\n\nEnd"; },
      [](const std::string& text) { return "\xef\xbb\xbf" + text.substr(0, text.size() - 1); },
      [](const std::string& text) {
        return "\xff\xfe" + join(text, "", [](char letter) { return std::string{letter, '\0'}; });
      }};
  for (const auto& form : forms) {
    const Options options{.tls_cert = save(form(chain)),
                          .tls_key = save(form(leaf.key())),
                          .tls_ca = save(form(ca_.certificate()))};
    EXPECT_THAT(start({options, holding(node_)}), Each("works")) << form(chain);
  }

  // One file for all, joined without line ends, with the leaf last.
  const Options joined{
      .tls_cert = save(concat(trim(middle.certificate()), trim(leaf.key()), leaf.certificate())),
      .tls_ca = save(ca_.certificate())};
  EXPECT_THAT(start({holding(node_), joined}), Each("works"));
}

TEST_F(WithCredentials, AFaultyCertificateIsNamedOnEveryRankWhicheverEndHoldsIt) {
  const Identity their_ca("their CA", {.is_ca = true});
  const Identity namesake("our CA", {.is_ca = true});
  const std::pair<Identity::Properties, const char*> faults[] = {
      {{.issuer = &ca_, .first_day = -9, .last_day = -1}, "it has expired"},
      {{.issuer = &their_ca}, "not signed by a CA that is trusted"},
      {{.issuer = &namesake}, "not signed by a CA that is trusted"},
      {{}, "not signed by a CA that is trusted"}};
  for (const auto& [properties, words] : faults) {
    for (const int holder : {0, 2}) {
      std::vector<Options> ranks(3, holding(node_));
      ranks[holder] = holding(Identity("faulty", properties));
      const std::vector<std::string> outcomes = start(ranks);
      const std::string whose = concat("refuses the certificate of rank ", holder, " (");
      EXPECT_THAT(outcomes, Each(AllOf(HasSubstr(whose), HasSubstr(words))));
      EXPECT_THAT(outcomes, testing::Contains(HasSubstr("subject CN=faulty, issuer CN=")));
    }
  }
}

TEST_F(WithCredentials, ACertificateForLaterOrForServersOnlyIsNamed) {
  const Identity early("early", {.issuer = &ca_, .first_day = 1, .last_day = 2});
  const Identity server("server", {.issuer = &ca_, .usage = "serverAuth"});
  EXPECT_THAT(start({holding(node_), holding(early)})[0], HasSubstr("not yet valid"));
  EXPECT_THAT(start({holding(node_), holding(server)})[0],
              HasSubstr("both TLS clients and servers"));
}

TEST_F(WithCredentials, ACertificateAndItsKeyMayComeLateThroughOnePipe) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const Descriptor out(ends[0]);
  const std::jthread writer([&, in = Descriptor(ends[1])] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    const std::string text = node_.certificate() + node_.key();
    EXPECT_EQ(::write(in.get(), text.data(), text.size()), text.size());
  });
  EXPECT_NO_THROW(
      loading({.tls_cert = concat("/dev/fd/", ends[0]), .tls_ca = save(ca_.certificate())})());
}

TEST_F(WithCredentials, AFileThatCannotBeUsedIsNamedWithItsSetting) {
  const auto with = [&](std::optional<std::string> Options::* field, const std::string& path) {
    Options options = holding(node_);
    options.*field = path;
    return loading(options);
  };
  const std::string damaged = save(node_.certificate().erase(100, 9));
  EXPECT_THAT_CALL(with(&Options::tls_key, save(ca_.key())),
                   throws_saying("Options::tls_key=", "does not match the certificate", "CN=node"));
  EXPECT_THAT_CALL(with(&Options::tls_key, save(node_.key("password"))),
                   throws_saying("is encrypted"));
  const std::string old_style = node_.key("password", PEM_write_bio_PrivateKey_traditional);
  EXPECT_THAT_CALL(loading({.tls_cert = save(old_style + node_.certificate()),
                            .tls_ca = save(ca_.certificate())}),
                   throws_saying("is encrypted"));
  EXPECT_THAT_CALL(with(&Options::tls_key, damaged), throws_saying("no readable PEM private key"));
  EXPECT_THAT_CALL(with(&Options::tls_cert, damaged),
                   throws_saying(damaged, "damaged certificate"));
  EXPECT_THAT_CALL(with(&Options::tls_cert, save("")), throws_saying("holds no PEM certificate"));
  EXPECT_THAT_CALL(with(&Options::tls_cert, files_.path()), throws_saying("Is a directory"));
  EXPECT_THAT_CALL(with(&Options::tls_cert, "/dev/zero"), throws_saying("limit of 16 MiB"));
  EXPECT_THAT_CALL(with(&Options::tls_ca, damaged + ".missing"),
                   throws_saying("Options::tls_ca=", "No such file"));
  EXPECT_EQ(ERR_peek_error(), 0);
}

TEST_F(WithCredentials, AWrongSecretIsNamedOnEveryTransportButNotShown) {
  for (const Transport transport : {Transport::tls, Transport::automatic, Transport::tcp}) {
    const TemporaryDirectory directory;
    const auto join_with = [&](int rank, const char* secret) {
      Communicator(place(rank, 2, directory, {.transport = transport, .secret = secret})).barrier();
    };
    run_threads(2, [&](int rank) {
      if (rank == 0) return join_with(0, "Sesame");
      EXPECT_THAT_CALL([&] { join_with(1, "sesame"); },
                       testing::ThrowsMessage<MismatchError>(
                           AllOf(HasSubstr("have different secrets"), HasSubstr("rank 1 ("),
                                 testing::Not(HasSubstr("esame")))));
      join_with(1, " Sesame\r\n");
    });
  }
}

TEST_F(WithCredentials, ARankWithOtherCredentialsOrNoneGetsNoPlaintextLink) {
  EXPECT_THAT(start({holding(node_), {}}, Transport::automatic),
              Each(HasSubstr("no secret or certificate")));
  Options both = holding(node_);
  both.secret = "x";
  EXPECT_THAT(start({{.secret = "x"}, both}),
              Each(AllOf(HasSubstr("and a secret"), HasSubstr("and a certificate"))));
  EXPECT_THAT(start({both, both}), Each("works"));
}

}  // namespace
}  // namespace gloo_rocm
