// Proof that a message comes from someone who knows the job's key. It hides nothing.
#pragma once

#include <string>
#include <string_view>

#include "support/hash.h"

namespace gloo_rocm {

/// A key for HMAC-SHA256. Without a secret every tag is zeros. Such a tag proves nothing, but still
/// tells a rank that has a secret from a rank that has none.
class HmacKey {
 public:
  /// An empty `secret` is no secret.
  explicit HmacKey(std::string_view secret = {});

  /// A key for one use. No other key verifies what the derived key has signed.
  HmacKey derive(std::string_view use) const;

  /// `message`, followed by its tag of kSha256Size bytes.
  std::string sign(std::string_view message) const;

  /// Whether this key has signed the message. The time taken does not show how near a forgery is.
  bool verify(std::string_view signed_message) const;

 private:
  std::string tag(std::string_view message) const;

  std::string key_;
};

}  // namespace gloo_rocm
