#include "transport/tls/client.h"

#include <algorithm>
#include <utility>

#include <openssl/x509v3.h>

#include "support/socket.h"
#include "transport/tls/certificates.h"

namespace gloo_rocm {
namespace {

// OpenSSL reads and writes only memory, since its own writes to a socket could raise SIGPIPE.
class OpensslClient final : public TlsClient {
 public:
  OpensslClient(std::string host, const Credentials& credentials)
      : host_(std::move(host)), context_(SSL_CTX_new(TLS_client_method())) {
    SSL_CTX* context = context_.get();
    require(context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) == 1);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    if (credentials.authorities.empty()) require(SSL_CTX_set_default_verify_paths(context) == 1);
    load_certificates(context, credentials, &NamedFile::read);
  }

  void connect(int socket, Deadline deadline) override {
    socket_ = socket;
    ssl_.reset(SSL_new(context_.get()));
    require(ssl_ != nullptr);
    SSL_set_bio(ssl(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    require(SSL_get_rbio(ssl()) != nullptr && SSL_get_wbio(ssl()) != nullptr);
    expect_host();
    run([this] { return SSL_connect(ssl()); }, deadline);
  }

  void send(std::string_view bytes, Deadline deadline) override {
    while (!bytes.empty()) {
      const auto size = static_cast<int>(std::min<std::size_t>(bytes.size(), kChunk));
      bytes.remove_prefix(run([&] { return SSL_write(ssl(), bytes.data(), size); }, deadline));
    }
  }

  std::string receive(Deadline deadline) override {
    std::string bytes(kChunk, '\0');
    bytes.resize(run([&] { return SSL_read(ssl(), bytes.data(), kChunk); }, deadline));
    return bytes;
  }

 private:
  static constexpr int kChunk = SSL3_RT_MAX_PLAIN_LENGTH;

  SSL* ssl() const { return ssl_.get(); }

  // RFC 6066 lets a client send only a name, without a final dot, and no address.
  void expect_host() {
    X509_VERIFY_PARAM* check = SSL_get0_param(ssl());
    if (const std::optional<Endpoint> address = Endpoint::parse(host_, 0)) {
      const std::string_view ip = address->ip_bytes();
      const auto* bytes = reinterpret_cast<const unsigned char*>(ip.data());
      return require(X509_VERIFY_PARAM_set1_ip(check, bytes, ip.size()) == 1);
    }
    const std::string name = host_.substr(0, host_.find_last_not_of('.') + 1);
    X509_VERIFY_PARAM_set_hostflags(check, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    require(!name.empty() && X509_VERIFY_PARAM_set1_host(check, name.data(), name.size()) == 1 &&
            SSL_set_tlsext_host_name(ssl(), name.c_str()) == 1);
  }

  // Repeats an OpenSSL call until it succeeds, and returns its result.
  template <class Call>
  int run(Call call, Deadline deadline) {
    while (true) {
      ERR_clear_error();
      const int result = call();
      const int status = SSL_get_error(ssl(), result);
      if (result <= 0 && status != SSL_ERROR_WANT_READ) fail(status);
      flush(deadline);
      if (result > 0) return result;
      const std::string bytes = receive_some(socket_, deadline);
      require(BIO_write(SSL_get_rbio(ssl()), bytes.data(), static_cast<int>(bytes.size())) > 0);
    }
  }

  // A server that refuses this client may have closed already. The next read gets its reason, or
  // else fails as this write has.
  void flush(Deadline deadline) {
    char* data = nullptr;
    const long size = BIO_get_mem_data(SSL_get_wbio(ssl()), &data);
    try {
      send_all(socket_, {data, static_cast<std::size_t>(size)}, deadline);
    } catch (const ConnectionError&) {
      if (!is_ready(socket_, POLLHUP)) throw;
    }
    BIO_reset(SSL_get_wbio(ssl()));
  }

  [[noreturn]] void fail(int status) const {
    const OpensslError error = OpensslError::take();
    if (status == SSL_ERROR_ZERO_RETURN) throw ConnectionError("the connection was closed");
    if (const long fault = SSL_get_verify_result(ssl()); fault != X509_V_OK) {
      throw AuthenticationError(concat("has a certificate that is not valid for ", host_, " (",
                                       X509_verify_cert_error_string(fault), ")"));
    }
    switch (error.reason()) {
      case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
      case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
      case SSL_R_TLSV1_ALERT_DECRYPT_ERROR:
      case SSL_R_SSLV3_ALERT_HANDSHAKE_FAILURE:
      case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
      case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
      case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
      case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
        throw AuthenticationError(concat("refuses this client (", error.text(), ")"));
      case SSL_R_WRONG_VERSION_NUMBER: throw ConnectionError("it does not speak TLS");
      default: throw ConnectionError("TLS failed: " + error.text());
    }
  }

  const std::string host_;
  const TlsContext context_;
  Owned<SSL, SSL_free> ssl_;
  int socket_ = -1;
};

}  // namespace

std::unique_ptr<TlsClient> TlsClient::create(const std::string& host,
                                             const Credentials& credentials) {
  return std::make_unique<OpensslClient>(host, credentials);
}

}  // namespace gloo_rocm
