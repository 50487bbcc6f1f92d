#include "transport/tls/tls.h"

#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "support/hash.h"
#include "support/socket.h"
#include "support/text.h"
#include "transport/socket_links.h"
#include "transport/tls/certificates.h"
#include "transport/tls/renewal.h"

namespace gloo_rocm {
namespace {

constexpr std::string_view kExpired = "it has expired, or a CA in its chain has";
constexpr std::string_view kUntrusted = "it is not signed by a CA that is trusted there";

std::string describe_verify_error(int verify_error) {
  const std::string words = X509_verify_cert_error_string(verify_error);
  switch (verify_error) {
    case X509_V_ERR_CERT_HAS_EXPIRED: return std::string(kExpired);
    case X509_V_ERR_INVALID_PURPOSE: return "it must be valid for both TLS clients and servers";
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE: return concat(kUntrusted, ": ", words);
    default: return words;
  }
}

// One TLS connection: its handshake, and then the records of a TlsStream. OpenSSL reaches the
// socket only through this class. By itself it would make one system call for each 16 KiB record,
// and could raise SIGPIPE.
class TlsSession final : public TlsHandshake {
 public:
  // The outcome of a socket call.
  struct Outcome {
    ssize_t result = 1;
    int code = 0;
  };

  // With a `shared_key` there are no certificates.
  TlsSession(SSL_CTX* context, std::string shared_key, int socket, TlsRole role,
             std::uint64_t records_per_key)
      : role_(std::move(role)),
        socket_(socket),
        shared_key_(std::move(shared_key)),
        records_per_key_(records_per_key),
        ssl_(SSL_new(context)) {
    require(ssl_ != nullptr);
    BIO* bio = BIO_new(socket_method());
    require(bio != nullptr);
    BIO_set_data(bio, this);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl(), bio, bio);
    SSL_set_app_data(ssl(), this);
    // With a shared key no CA is trusted, so a server that shows a certificate instead is refused.
    if (role_.is_client) SSL_set_verify(ssl(), SSL_VERIFY_PEER, nullptr);
    shared_key_.empty() ? use_certificates() : use_shared_key();
  }

  bool advance() override {
    if (!flush_handshake()) return false;
    if (is_accepted_) return true;
    const bool is_client = role_.is_client;
    has_keys_ = has_keys_ || finish_step(is_client ? SSL_connect(ssl()) : SSL_accept(ssl()));
    if (!has_keys_) return false;
    // In TLS 1.3 the client finishes before the server has verified it. So the server confirms by
    // sending the connection's purpose, and the client waits for that.
    std::string purpose = role_.purpose;
    const int size = static_cast<int>(purpose.size());
    if (!finish_step(is_client ? SSL_read(ssl(), purpose.data(), size)
                               : SSL_write(ssl(), purpose.data(), size))) {
      return false;
    }
    if (purpose != role_.purpose || SSL_pending(ssl()) > 0 ||
        (SSL_session_reused(ssl()) == 1) == shared_key_.empty()) {
      throw AuthenticationError(concat("the connection from ", role_.own_name, " to ",
                                       role_.peer_name, " leads somewhere else"));
    }
    is_accepted_ = true;
    return !has_unsent();
  }

  pollfd event() const override {
    return {socket_, static_cast<short>(has_unsent() ? POLLOUT : POLLIN), 0};
  }

  SSL* ssl() const { return ssl_.get(); }

  // The outcome of the last read that OpenSSL asked for. Taking it resets it to a success.
  Outcome take_last_read() { return std::exchange(last_read_, {}); }

  void encrypt_record(const void* data, std::size_t size) {
    const bool has_key = ++records_ % records_per_key_ != 0 ||
                         SSL_key_update(ssl(), SSL_KEY_UPDATE_NOT_REQUESTED) == 1;
    if (!has_key || SSL_write(ssl(), data, static_cast<int>(size)) <= 0) {
      throw Error("cannot encrypt: " + OpensslError::take().text());
    }
  }

  // Whether OpenSSL has produced bytes that flush() has yet to send.
  bool has_unsent() const { return !unsent_.empty(); }

  Outcome flush() {
    const ssize_t result =
        ::send(socket_, unsent_.data() + sent_, unsent_.size() - sent_, MSG_NOSIGNAL);
    const Outcome outcome{result, errno};
    if (result > 0) sent_ += static_cast<std::size_t>(result);
    if (sent_ == unsent_.size()) unsent_.resize(sent_ = 0);
    return outcome;
  }

 private:
  static TlsSession& session_of(const SSL* ssl) {
    return *static_cast<TlsSession*>(SSL_get_app_data(ssl));
  }
  static TlsSession& session_of(BIO* bio) { return *static_cast<TlsSession*>(BIO_get_data(bio)); }

  static const BIO_METHOD* socket_method() {
    static const BIO_METHOD* const kMethod = [] {
      BIO_METHOD* method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "gloo_rocm");
      require(method != nullptr);
      BIO_meth_set_write(method, [](BIO* bio, const char* data, int size) noexcept {
        try {
          session_of(bio).unsent_.append(data, size);
          return size;
        } catch (const std::bad_alloc&) {
          return -1;
        }
      });
      BIO_meth_set_read(method, [](BIO* bio, char* data, int size) noexcept {
        TlsSession& self = session_of(bio);
        const ssize_t result = ::recv(self.socket_, data, size, 0);
        self.last_read_ = {result, errno};
        BIO_clear_retry_flags(bio);
        if (result < 0 && is_transient(self.last_read_.code)) BIO_set_retry_read(bio);
        return static_cast<int>(result);
      });
      BIO_meth_set_ctrl(method, [](BIO* /*bio*/, int command, long /*number*/, void* /*pointer*/) {
        return command == BIO_CTRL_FLUSH ? 1L : 0L;
      });
      return method;
    }();
    return kMethod;
  }

  void use_shared_key() {
    static constexpr auto kGiveKey = [](const SSL* ssl, unsigned char* key, unsigned room) {
      const std::string& bytes = session_of(ssl).shared_key_;
      return static_cast<unsigned>(bytes.copy(reinterpret_cast<char*>(key), room));
    };
    SSL_set_psk_client_callback(
        ssl(), [](SSL* ssl, const char* /*hint*/, char* identity, unsigned identity_room,
                  unsigned char* key, unsigned room) {
          std::strncpy(identity, "gloo_rocm", identity_room);
          return kGiveKey(ssl, key, room);
        });
    SSL_set_psk_server_callback(ssl(), [](SSL* ssl, const char* /*identity*/, unsigned char* key,
                                          unsigned room) { return kGiveKey(ssl, key, room); });
  }

  void use_certificates() {
    const auto verify = [](int is_valid, X509_STORE_CTX* chain) noexcept {
      if (is_valid == 1) return 1;
      const auto* ssl = static_cast<const SSL*>(
          X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx()));
      session_of(ssl).rejected_.reset(X509_dup(X509_STORE_CTX_get_current_cert(chain)));
      return 0;
    };
    SSL_set_verify(ssl(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, verify);
  }

  // True once nothing is left to send.
  bool flush_handshake() {
    if (!has_unsent()) return true;
    // A peer that refuses this end may have closed already. The next read gets its TLS alert.
    if (const auto [result, code] = flush(); result < 0 && !is_transient(code))
      unsent_.resize(sent_ = 0);
    return !has_unsent();
  }

  // Starts to send the output of an OpenSSL call in the handshake, which has returned `outcome`.
  // Returns whether that call has succeeded.
  bool finish_step(int outcome) {
    const OpensslError error = OpensslError::take();
    const auto [result, code] = take_last_read();
    flush_handshake();
    if (outcome > 0) return true;
    if (result > 0) throw AuthenticationError(explain(error));
    if (result == 0) throw ConnectionError("the connection was closed");
    if (!is_transient(code)) throw ConnectionError(code);
    return false;
  }

  std::string explain(const OpensslError& error) const {
    const std::string& self = role_.own_name;
    const std::string& peer = role_.peer_name;
    if (rejected_) {
      return concat(self, " refuses the certificate of ", peer, ": ",
                    describe_verify_error(static_cast<int>(SSL_get_verify_result(ssl()))),
                    " (at fault: ", describe(rejected_.get()), ")");
    }
    const std::string refused = concat(peer, " refuses the certificate of ", self, ": ");
    const std::string other_secret =
        concat(self, " and ", peer, " have different secrets (GLOO_ROCM_SECRET)");
    switch (error.reason()) {
      case SSL_R_BINDER_DOES_NOT_VERIFY: return other_secret;
      case SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER:
      case SSL_R_TLSV1_ALERT_DECRYPT_ERROR:
        return shared_key_.empty() ? concat(refused, kUntrusted) : other_secret;
      case SSL_R_TLSV1_ALERT_UNKNOWN_CA: return concat(refused, kUntrusted);
      case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED: return concat(refused, kExpired);
      case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
      case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
      case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
        return concat(refused, error.text(), "; that rank's error says why");
      default: return concat("TLS between ", self, " and ", peer, " failed: ", error.text());
    }
  }

  TlsRole role_;
  bool has_keys_ = false;
  bool is_accepted_ = false;
  int socket_;
  std::string shared_key_;
  std::uint64_t records_per_key_;
  std::uint64_t records_ = 0;
  std::string unsent_;
  std::size_t sent_ = 0;  // Of unsent_.
  Outcome last_read_;
  Owned<X509, X509_free> rejected_;  // The peer's certificate that failed verification.
  Owned<SSL, SSL_free> ssl_;
};

// The stream never sends close_notify, or any other record that the peer does not expect: closing a
// socket with unread data resets the connection, which could destroy a leaving rank's last message.
// Frames carry their lengths, so a truncated stream is noticed all the same.
class TlsStream final : public SocketStream {
 public:
  explicit TlsStream(LinkRequest& request)
      : SocketStream(request.peer, std::move(request.socket)),
        session_(static_cast<TlsSession*>(request.handshake.release())) {
    SSL_set_read_ahead(session_->ssl(), 1);
  }

  std::size_t write(IoVectors from) override {
    while (!is_flushing_ && from.size() > 0 && encrypted_ < kBatch) {
      const std::size_t size =
          std::min<std::size_t>(from.front().iov_len, SSL3_RT_MAX_PLAIN_LENGTH);
      session_->encrypt_record(from.front().iov_base, size);
      encrypted_ += size;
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

  void check_failed_read() {
    const auto [result, code] = session_->take_last_read();
    if (result < 0 && is_transient(code)) return;
    const OpensslError error = OpensslError::take();
    if (result <= 0) bytes_moved(result, code);
    throw LinkError(peer(), concat("sent data that TLS rejects: ", error.text()));
  }

  std::unique_ptr<TlsSession> session_;
  std::size_t encrypted_ = 0;  // The bytes that are encrypted, but not yet counted as written.
  bool is_flushing_ = false;
};

TlsContext make_link_context() {
  TlsContext owner(SSL_CTX_new(TLS_method()));
  SSL_CTX* context = owner.get();
  // A pre-shared key is tied to one hash, and these are the suites that use SHA-256.
  require(context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
          SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) == 1 &&
          SSL_CTX_set_ciphersuites(context,
                                   "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256") == 1 &&
          SSL_CTX_set_num_tickets(context, 0) == 1);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  // Forward secrecy, whatever the system's openssl.cnf says.
  SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX);
  return owner;
}

class TlsWithSecret final : public Tls {
 public:
  // A secret may have any length, but the length of a pre-shared key is limited.
  TlsWithSecret(const std::string& secret, std::uint64_t records_per_key)
      : shared_key_(hmac_sha256(secret, "gloo_rocm TLS 1.3 pre-shared key")),
        records_per_key_(records_per_key) {}

  std::unique_ptr<TlsHandshake> authenticate(int socket, TlsRole role) const override {
    return std::make_unique<TlsSession>(context_.get(), shared_key_, socket, std::move(role),
                                        records_per_key_);
  }

 private:
  TlsContext context_ = make_link_context();
  std::string shared_key_;
  std::uint64_t records_per_key_;
};

class TlsWithCertificates final : public Tls {
 public:
  TlsWithCertificates(const Credentials& credentials, std::uint64_t records_per_key)
      : certificates_(credentials, make_link_context), records_per_key_(records_per_key) {}

  // A session keeps a reference to its context, so a renewal leaves open links alone.
  std::unique_ptr<TlsHandshake> authenticate(int socket, TlsRole role) const override {
    return std::make_unique<TlsSession>(certificates_.current().get(), "", socket, std::move(role),
                                        records_per_key_);
  }

 private:
  mutable RenewedCertificates certificates_;
  std::uint64_t records_per_key_;
};

}  // namespace

std::unique_ptr<Tls> Tls::load(const Credentials& credentials, std::uint64_t records_per_key) {
  if (credentials.has_certificate())
    return std::make_unique<TlsWithCertificates>(credentials, records_per_key);
  return std::make_unique<TlsWithSecret>(credentials.secret, records_per_key);
}

std::unique_ptr<SocketStream> open_tls_stream(LinkRequest& request) {
  return std::make_unique<TlsStream>(request);
}

}  // namespace gloo_rocm
