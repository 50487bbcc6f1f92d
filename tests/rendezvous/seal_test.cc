#include "rendezvous/seal.h"

#include "rendezvous/greeting.h"
#include "support/text.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

// The tag is from Python's hmac module.
TEST(Seal, IsHmacSha256UnderADerivedKey) {
  EXPECT_EQ(to_hex(Seal("open sesame").derive("use").close("message")),
            to_hex("message") + "bb94c27d21a36dfd0481a70b9428cb6753948ff66fb86aae5c5cb6bb05f5590d");
}

TEST(Seal, OpensNothingThatWasChangedOrCutShort) {
  const Seal seal("secret");
  const std::string sealed = seal.close("message");
  EXPECT_EQ(seal.open(WireReader(sealed)).bytes(), "message");
  for (std::size_t i = 0; i < sealed.size(); ++i) {
    std::string changed = sealed;
    changed[i] ^= 1;
    EXPECT_THROW(seal.open(WireReader(changed)), ConnectionError) << i;
    EXPECT_THROW(seal.open(WireReader(sealed.substr(0, i))), ConnectionError) << i;
  }
}

TEST(Seal, OpensNothingOfAnotherSecretJobOrUse) {
  const std::vector<Seal> seals{Seal(),
                                Seal("a"),
                                Seal("b"),
                                Seal("a").derive("use"),
                                Token("one", Seal("a")).seal,
                                Token("two", Seal("a")).seal};
  for (const Seal& closer : seals) {
    for (const Seal& opener : seals) {
      EXPECT_EQ(opener.has_closed(closer.close("message")), &opener == &closer);
    }
  }
}

TEST(Seal, OfAReplyFitsOneGreetingAndOneDirection) {
  const Token token("job", Seal("secret"));
  const Greeting asked{token, Purpose::query, 1, 0, "question"};
  const Greeting asked_again{token, Purpose::query, 1, 0, "question"};
  const WireReader reply(seal_reply(Greeting::decode(WireReader(asked.encode()), token), "answer"));
  EXPECT_EQ(open_reply(asked, reply).bytes(), "answer");
  EXPECT_THROW(open_reply(asked_again, reply), ConnectionError);
  EXPECT_THROW(open_sequel(asked, reply), ConnectionError);
}

}  // namespace
}  // namespace gloo_rocm
