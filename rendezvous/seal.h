// Proof that a message comes from someone who knows the job's key. It hides nothing.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "support/sha256.h"
#include "support/wire.h"

namespace gloo_rocm {

/// A key for HMAC-SHA256. Without a secret every tag is zeros, which proves nothing, but still
/// tells a rank that has a secret from one that has none.
class Seal {
 public:
  static constexpr std::size_t kTagSize = kSha256Size;

  Seal() = default;

  /// An empty `secret` is none.
  explicit Seal(std::string_view secret);

  /// A seal for one use. What it closes, no other opens.
  Seal derive(std::string_view use) const;

  /// `message`, followed by its tag.
  std::string close(std::string_view message) const;

  /// Whether this seal has closed `sealed`. The time taken does not show how near a forgery is.
  bool has_closed(std::string_view sealed) const;

  /// The message without its tag. Throws ConnectionError unless this seal has closed it.
  WireReader open(const WireReader& sealed) const;

 private:
  std::string tag(std::string_view message) const;

  std::string key_;
};

}  // namespace gloo_rocm
