// Reading certificates and keys from PEM files, and describing them.
#pragma once

#include <string>

#include "transport/tls/credentials.h"
#include "transport/tls/openssl.h"

namespace gloo_rocm {

/// Gives `context` its own chain, its key and the CAs to trust. Throws InvalidArgument, naming the
/// setting, for a file that cannot be used.
void load_certificates(SSL_CTX* context, const Credentials& credentials);

/// The certificate's subject, issuer and period of validity.
std::string describe(const X509* certificate);

}  // namespace gloo_rocm
