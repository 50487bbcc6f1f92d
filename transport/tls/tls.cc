#include "transport/tls/tls.h"

#include <openssl/hmac.h>

#include <algorithm>
#include <string_view>

#include "support/text.h"
#include "transport/socket_links.h"
#include "transport/tls/certificates.h"
#include "transport/tls/session.h"

namespace gloo_rocm {
namespace {

// The stream never sends close_notify, or any other record that the peer does not expect: closing a
// socket with unread data resets the connection, which could destroy a leaving rank's last message.
// Frames carry their lengths, so a truncated stream is noticed all the same.
class TlsStream final : public SocketStream {
 public:
  TlsStream(int peer, Descriptor socket, std::unique_ptr<TlsSession> session,
            std::uint64_t records_per_key)
      : SocketStream(peer, std::move(socket)),
        session_(std::move(session)),
        records_per_key_(records_per_key) {
    SSL_set_read_ahead(session_->ssl(), 1);
  }

  std::size_t write(IoVectors from) override {
    while (!is_flushing_ && from.size() > 0 && encrypted_ < kBatch) {
      const std::size_t size =
          std::min<std::size_t>(from.front().iov_len, SSL3_RT_MAX_PLAIN_LENGTH);
      encrypt_record(from.front().iov_base, size);
      from.skip(size);
    }
    const auto [result, code] = session_->flush();
    bytes_moved(result, code);
    is_flushing_ = session_->has_unsent();
    return is_flushing_ ? 0 : std::exchange(encrypted_, 0);
  }

  // Stops when OpenSSL's buffer is empty, since reading on may waste a system call.
  std::size_t read(IoVectors to) override {
    std::size_t total = 0;
    while (to.size() > 0 && (total == 0 || SSL_has_pending(session_->ssl()) == 1)) {
      std::size_t count = 0;
      if (SSL_read_ex(session_->ssl(), to.front().iov_base, to.front().iov_len, &count) != 1) {
        check_failed_read();
        break;
      }
      to.skip(count);
      total += count;
    }
    return total;
  }

 private:
  // About the most that one system call sends.
  static constexpr std::size_t kBatch = 128 << 10;

  void encrypt_record(const void* data, std::size_t size) {
    SSL* ssl = session_->ssl();
    const bool has_key = ++records_ % records_per_key_ != 0 ||
                         SSL_key_update(ssl, SSL_KEY_UPDATE_NOT_REQUESTED) == 1;
    if (!has_key || SSL_write(ssl, data, static_cast<int>(size)) <= 0) {
      throw Error("cannot encrypt: " + OpensslError::take().text());
    }
    encrypted_ += size;
  }

  void check_failed_read() {
    const auto [result, code] = session_->take_last_read();
    if (result < 0 && is_transient(code)) return;
    const OpensslError error = OpensslError::take();
    if (result <= 0) bytes_moved(result, code);
    throw LinkError(peer(), concat("sent data that TLS rejects: ", error.text()));
  }

  std::unique_ptr<TlsSession> session_;
  std::uint64_t records_per_key_;
  std::uint64_t records_ = 0;
  std::size_t encrypted_ = 0;  // The bytes that are encrypted, but not yet counted as written.
  bool is_flushing_ = false;
};

class OpensslHandshake final : public TlsHandshake {
 public:
  OpensslHandshake(std::unique_ptr<TlsSession> session, std::uint64_t records_per_key)
      : session_(std::move(session)), records_per_key_(records_per_key) {}

  bool advance() override { return session_->advance_handshake(); }
  pollfd event() const override { return session_->event(); }

  std::unique_ptr<SocketStream> encrypt(int peer, Descriptor socket) override {
    return std::make_unique<TlsStream>(peer, std::move(socket), std::move(session_),
                                       records_per_key_);
  }

 private:
  std::unique_ptr<TlsSession> session_;
  std::uint64_t records_per_key_;
};

// A secret may have any length, but the length of a pre-shared key is limited.
std::string derive_key(const std::string& secret) {
  constexpr std::string_view kUse = "gloo_rocm TLS 1.3 pre-shared key";
  std::array<unsigned char, SHA256_DIGEST_LENGTH> key{};
  require(HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
               reinterpret_cast<const unsigned char*>(kUse.data()), kUse.size(), key.data(),
               nullptr) != nullptr);
  return {key.begin(), key.end()};
}

class OpensslTls final : public Tls {
 public:
  OpensslTls(const Credentials& credentials, std::uint64_t records_per_key)
      : context_(SSL_CTX_new(TLS_method())), records_per_key_(records_per_key) {
    SSL_CTX* context = context_.get();
    // A pre-shared key is tied to one hash, and these are the suites that use SHA-256.
    require(context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
            SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) == 1 &&
            SSL_CTX_set_ciphersuites(context,
                                     "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256") == 1 &&
            SSL_CTX_set_num_tickets(context, 0) == 1);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    // Forward secrecy, whatever the system's openssl.cnf says.
    SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX);
    if (credentials.has_certificate()) {
      load_certificates(context, credentials);
    } else {
      shared_key_ = derive_key(credentials.secret);
    }
  }

  std::unique_ptr<TlsHandshake> authenticate(int socket, TlsRole role) const override {
    return std::make_unique<OpensslHandshake>(
        std::make_unique<TlsSession>(context_.get(), shared_key_, socket, std::move(role)),
        records_per_key_);
  }

 private:
  SslContext context_;
  std::string shared_key_;
  std::uint64_t records_per_key_;
};

}  // namespace

std::unique_ptr<Tls> Tls::load(const Credentials& credentials, std::uint64_t records_per_key) {
  return std::make_unique<OpensslTls>(credentials, records_per_key);
}

std::unique_ptr<LinkProvider> make_tls_provider(int group_size) {
  return make_socket_provider(group_size, "over TLS", [](LinkRequest& request) {
    return request.handshake->encrypt(request.peer, std::move(request.socket));
  });
}

}  // namespace gloo_rocm
