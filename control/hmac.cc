#include "control/hmac.h"

#include "support/text.h"

namespace gloo_rocm {

HmacKey::HmacKey(std::string_view secret)
    : key_(secret.empty() ? "" : hmac_sha256(secret, "gloo_rocm seal")) {}

// The prefixes "key" and "tag" keep any tag, which is public, from being a derived key.
HmacKey HmacKey::derive(std::string_view use) const {
  HmacKey derived;
  if (!key_.empty()) derived.key_ = hmac_sha256(key_, concat("key ", use));
  return derived;
}

std::string HmacKey::tag(std::string_view message) const {
  return key_.empty() ? std::string(kSha256Size, '\0') : hmac_sha256(key_, concat("tag ", message));
}

std::string HmacKey::sign(std::string_view message) const {
  return concat(message, tag(message));
}

bool HmacKey::verify(std::string_view signed_message) const {
  if (signed_message.size() < kSha256Size) return false;
  const std::size_t size = signed_message.size() - kSha256Size;
  const std::string expected = tag(signed_message.substr(0, size));
  // Being volatile keeps the compiler from stopping at the first difference.
  volatile int difference = 0;
  for (std::size_t i = 0; i < kSha256Size; ++i)
    difference = difference | (expected[i] ^ signed_message[size + i]);
  return difference == 0;
}

}  // namespace gloo_rocm
