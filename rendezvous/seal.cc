#include "rendezvous/seal.h"

#if GLOO_ROCM_HAS_TLS
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#endif

#include "support/text.h"

namespace gloo_rocm {
namespace {

#if GLOO_ROCM_HAS_TLS

std::string hmac(std::string_view key, std::string_view text) {
  std::string digest(Seal::kTagSize, '\0');
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(),
           reinterpret_cast<unsigned char*>(digest.data()), nullptr) == nullptr) {
    ERR_clear_error();
    throw Error("OpenSSL cannot compute HMAC-SHA256");
  }
  return digest;
}

bool are_equal_tags(std::string_view a, std::string_view b) {
  return CRYPTO_memcmp(a.data(), b.data(), Seal::kTagSize) == 0;
}

#else

std::string hmac(std::string_view /*key*/, std::string_view /*text*/) {
  throw InvalidArgument("a secret needs a build with -DUSE_TCP_OPENSSL_LINK=ON.");
}

// There is no key, so there is nothing for the timing to give away.
bool are_equal_tags(std::string_view a, std::string_view b) {
  return a == b;
}

#endif

}  // namespace

Seal::Seal(std::string_view secret) : key_(secret.empty() ? "" : hmac(secret, "gloo_rocm seal")) {}

// The prefixes keep any tag, which is public, from being a derived key.
Seal Seal::derive(std::string_view use) const {
  Seal derived;
  if (!key_.empty()) derived.key_ = hmac(key_, concat("key ", use));
  return derived;
}

std::string Seal::tag(std::string_view message) const {
  return key_.empty() ? std::string(kTagSize, '\0') : hmac(key_, concat("tag ", message));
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
