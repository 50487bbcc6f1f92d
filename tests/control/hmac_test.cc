#include "control/hmac.h"

#include "control/handshake.h"
#include "support/text.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

// The tag is from Python's hmac module.
TEST(HmacKey, IsHmacSha256UnderADerivedKey) {
  EXPECT_EQ(to_hex(HmacKey("open sesame").derive("use").sign("message")),
            to_hex("message") + "bb94c27d21a36dfd0481a70b9428cb6753948ff66fb86aae5c5cb6bb05f5590d");
}

TEST(HmacKey, VerifiesNothingThatWasChangedOrCutShort) {
  const HmacKey key("secret");
  const std::string signed_message = key.sign("message");
  EXPECT_TRUE(key.verify(signed_message));
  for (std::size_t i = 0; i < signed_message.size(); ++i) {
    std::string changed = signed_message;
    changed[i] ^= 1;
    EXPECT_FALSE(key.verify(changed)) << i;
    EXPECT_FALSE(key.verify(signed_message.substr(0, i))) << i;
  }
}

TEST(HmacKey, VerifiesNothingOfAnotherSecretJobOrUse) {
  const std::vector<HmacKey> keys{HmacKey(),
                                  HmacKey("a"),
                                  HmacKey("b"),
                                  HmacKey("a").derive("use"),
                                  Token("one", HmacKey("a")).key,
                                  Token("two", HmacKey("a")).key};
  for (const HmacKey& signer : keys) {
    for (const HmacKey& verifier : keys) {
      EXPECT_EQ(verifier.verify(signer.sign("message")), &verifier == &signer);
    }
  }
}

}  // namespace
}  // namespace gloo_rocm
