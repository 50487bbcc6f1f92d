#include "rendezvous/seal.h"

#include "support/text.h"

namespace gloo_rocm {
namespace {

bool are_equal_tags(std::string_view a, std::string_view b) {
  // Being volatile keeps the compiler from stopping at the first difference.
  volatile int difference = 0;
  for (std::size_t i = 0; i < Seal::kTagSize; ++i) difference = difference | (a[i] ^ b[i]);
  return difference == 0;
}

}  // namespace

Seal::Seal(std::string_view secret)
    : key_(secret.empty() ? "" : hmac_sha256(secret, "gloo_rocm seal")) {}

// The prefixes keep any tag, which is public, from being a derived key.
Seal Seal::derive(std::string_view use) const {
  Seal derived;
  if (!key_.empty()) derived.key_ = hmac_sha256(key_, concat("key ", use));
  return derived;
}

std::string Seal::tag(std::string_view message) const {
  return key_.empty() ? std::string(kTagSize, '\0') : hmac_sha256(key_, concat("tag ", message));
}

std::string Seal::close(std::string_view message) const {
  return concat(message, tag(message));
}

bool Seal::has_closed(std::string_view sealed) const {
  if (sealed.size() < kTagSize) return false;
  const std::size_t size = sealed.size() - kTagSize;
  return are_equal_tags(tag(sealed.substr(0, size)), sealed.substr(size));
}

WireReader Seal::open(const WireReader& sealed) const {
  const std::string& bytes = sealed.bytes();
  if (!has_closed(bytes)) throw ConnectionError("a message was forged or damaged");
  return WireReader(bytes.substr(0, bytes.size() - kTagSize));
}

}  // namespace gloo_rocm
