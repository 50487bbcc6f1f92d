#include "transport/tls/session.h"

#include <sys/socket.h>

#include <cstring>
#include <string_view>

#include "support/socket.h"
#include "support/text.h"
#include "transport/tls/certificates.h"

namespace gloo_rocm {
namespace {

TlsSession& session_of(const SSL* ssl) {
  return *static_cast<TlsSession*>(SSL_get_app_data(ssl));
}

TlsSession& session_of(BIO* bio) {
  return *static_cast<TlsSession*>(BIO_get_data(bio));
}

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

}  // namespace

TlsSession::TlsSession(SSL_CTX* context, std::string shared_key, int socket, TlsRole role)
    : role_(std::move(role)),
      socket_(socket),
      shared_key_(std::move(shared_key)),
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

bool TlsSession::advance_handshake() {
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

const BIO_METHOD* TlsSession::socket_method() {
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

TlsSession::Outcome TlsSession::flush() {
  const ssize_t result =
      ::send(socket_, unsent_.data() + sent_, unsent_.size() - sent_, MSG_NOSIGNAL);
  const Outcome outcome{result, errno};
  if (result > 0) sent_ += static_cast<std::size_t>(result);
  if (sent_ == unsent_.size()) unsent_.resize(sent_ = 0);
  return outcome;
}

void TlsSession::use_shared_key() {
  static constexpr auto kGiveKey = [](const SSL* ssl, unsigned char* key, unsigned room) {
    const std::string& bytes = session_of(ssl).shared_key_;
    return static_cast<unsigned>(bytes.copy(reinterpret_cast<char*>(key), room));
  };
  SSL_set_psk_client_callback(ssl(), [](SSL* ssl, const char* /*hint*/, char* identity,
                                        unsigned identity_room, unsigned char* key, unsigned room) {
    std::strncpy(identity, "gloo_rocm", identity_room);
    return kGiveKey(ssl, key, room);
  });
  SSL_set_psk_server_callback(ssl(), [](SSL* ssl, const char* /*identity*/, unsigned char* key,
                                        unsigned room) { return kGiveKey(ssl, key, room); });
}

void TlsSession::use_certificates() {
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
bool TlsSession::flush_handshake() {
  if (!has_unsent()) return true;
  // A peer that refuses this end may have closed already. The next read gets its TLS alert.
  if (const auto [result, code] = flush(); result < 0 && !is_transient(code))
    unsent_.resize(sent_ = 0);
  return !has_unsent();
}

// Starts to send the output of an OpenSSL call in the handshake, which has returned `outcome`.
// Returns whether that call has succeeded.
bool TlsSession::finish_step(int outcome) {
  const OpensslError error = OpensslError::take();
  const auto [result, code] = take_last_read();
  flush_handshake();
  if (outcome > 0) return true;
  if (result > 0) throw AuthenticationError(explain(error));
  if (result == 0) throw ConnectionError("the connection was closed");
  if (!is_transient(code)) throw ConnectionError(code);
  return false;
}

std::string TlsSession::explain(const OpensslError& error) const {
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

}  // namespace gloo_rocm
