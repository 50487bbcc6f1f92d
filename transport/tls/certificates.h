// Reading certificates and keys from PEM files, and putting certificates and OpenSSL's errors into
// words.
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <functional>
#include <string>

#include "gloo_rocm/error.h"
#include "support/destroy.h"
#include "transport/tls/tls.h"

namespace gloo_rocm {

/// The latest error in OpenSSL's queue for this thread. take() clears the queue, or the program's
/// own calls to OpenSSL would find this library's errors there.
struct OpensslError {
  static OpensslError take() {
    const OpensslError error{ERR_peek_last_error()};
    ERR_clear_error();
    return error;
  }

  int reason() const { return ERR_GET_REASON(code); }

  std::string text() const {
    const char* words = ERR_reason_error_string(code);
    return words != nullptr ? words : "OpenSSL gives no reason";
  }

  unsigned long code;
};

/// For calls that fail only for lack of memory, or if OpenSSL's configuration forbids them.
inline void require(bool has_succeeded) {
  if (!has_succeeded) throw Error("cannot set up TLS: " + OpensslError::take().text());
}

using TlsContext = Owned<SSL_CTX, SSL_CTX_free>;
using ReadFile = std::function<std::string(const NamedFile&)>;

/// Gives `context` the CAs to trust, and its own chain and key if it has any. Throws
/// InvalidArgument, naming the setting, for a file that cannot be used.
void load_certificates(SSL_CTX* context, const Credentials& credentials, const ReadFile& read);

/// The certificate's subject, issuer and period of validity.
std::string describe(const X509* certificate);

}  // namespace gloo_rocm
