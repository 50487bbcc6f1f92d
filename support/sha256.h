// SHA-256 (FIPS 180-4) and HMAC (RFC 2104), so that a build without OpenSSL can authenticate ranks.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace gloo_rocm {

inline constexpr std::size_t kSha256Size = 32;

/// Each returns kSha256Size bytes, in a time that depends on the sizes of its arguments alone.
std::string sha256(std::string_view message);
std::string hmac_sha256(std::string_view key, std::string_view message);

/// A short hash of `text`: 16 hexadecimal digits, from which `text` cannot be recovered.
std::string fingerprint(std::string_view text);

}  // namespace gloo_rocm
