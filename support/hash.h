// Hashes that are the same in every build, unlike std::hash. SHA-256 (FIPS 180-4) and HMAC
// (RFC 2104) are here so that a build without OpenSSL can authenticate ranks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace gloo_rocm {

inline constexpr std::size_t kSha256Size = 32;

/// Each returns kSha256Size bytes, in a time that depends on the sizes of its arguments alone.
std::string sha256(std::string_view message);
std::string hmac_sha256(std::string_view key, std::string_view message);

/// A short hash of `text`: 16 hexadecimal digits, from which `text` cannot be recovered.
std::string fingerprint(std::string_view text);

/// FNV-1a, which does not resist an attacker.
constexpr std::uint64_t fnv1a(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace gloo_rocm
