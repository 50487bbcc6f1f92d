// Owners for OpenSSL's objects, and its errors as text.
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <memory>
#include <string>

#include "gloo_rocm/error.h"
#include "support/destroy.h"

namespace gloo_rocm {

template <class Object, auto release>
using Owned = std::unique_ptr<Object, Destroy<release>>;

using SslContext = Owned<SSL_CTX, SSL_CTX_free>;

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

}  // namespace gloo_rocm
