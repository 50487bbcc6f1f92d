// How the ranks of a job prove to each other that they belong to it.
#pragma once

#include <string>
#include <vector>

namespace gloo_rocm {

/// Certificates if there is one, or else the secret.
struct Credentials {
  struct Path {
    std::string setting;  ///< The option or variable that gave it, for messages.
    std::string path;
  };

  std::string secret;
  Path certificate;               ///< This rank's, followed by any intermediate ones.
  Path key;                       ///< The certificate's private key.
  std::vector<Path> authorities;  ///< Files or directories of the CAs to trust.

  bool has_certificate() const { return !certificate.path.empty(); }
  bool is_empty() const { return secret.empty() && !has_certificate(); }
};

}  // namespace gloo_rocm
