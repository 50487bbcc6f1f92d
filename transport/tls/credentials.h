// How the ranks of a job prove to each other that they belong to it.
#pragma once

#include <string>
#include <vector>

#include "support/named_file.h"

namespace gloo_rocm {

/// Ranks use certificates if `certificate` is set, and otherwise the secret.
struct Credentials {
  std::string secret;
  NamedFile certificate;               ///< This rank's certificate, then any intermediate CAs.
  NamedFile key;                       ///< The certificate's private key.
  std::vector<NamedFile> authorities;  ///< Files or directories of the CAs to trust.

  bool has_certificate() const { return !certificate.path.empty(); }
  bool is_empty() const { return secret.empty() && !has_certificate(); }
};

}  // namespace gloo_rocm
