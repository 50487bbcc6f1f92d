// Keeps a rank's certificate, key and CAs in step with their files, which are renewed while a long
// job runs.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "support/clock.h"
#include "transport/tls/certificates.h"

namespace gloo_rocm {

/// Thread-safe.
class RenewedCertificates {
 public:
  /// `make_context` returns a context without certificates. Throws as load_certificates() does.
  RenewedCertificates(Credentials credentials, std::function<TlsContext()> make_context);

  /// The context for a new connection. Unless a file has changed, it costs one stat() per file, and
  /// it never waits for a pipe. While the files cannot be used, as in the middle of a renewal, it
  /// returns the last context that could.
  TlsContext current();

 private:
  std::string describe_files() const;
  void renew();

  std::mutex mutex_;
  Credentials credentials_;
  const std::function<TlsContext()> make_context_;
  std::map<std::string, std::string> piped_;  // By path: the text that can be read only once.
  TlsContext context_;
  bool trusts_itself_ = false;  // Whether the CAs of context_ accepted its own certificate.
  std::string files_;           // describe_files() before the last attempt to load them.
  RealClock::time_point next_attempt_ = RealClock::time_point::max();
};

}  // namespace gloo_rocm
