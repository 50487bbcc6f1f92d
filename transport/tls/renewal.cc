#include "transport/tls/renewal.h"

#include <sys/stat.h>

#include <filesystem>
#include <utility>
#include <vector>

#include <openssl/x509v3.h>

#include "support/log.h"

namespace gloo_rocm {
namespace {

// Files that have not changed may become usable, as a certificate does when its period begins.
constexpr std::chrono::seconds kBetweenAttempts(1);

bool is_on_disk(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) ||
         std::filesystem::is_directory(path, ignored);
}

// It follows symbolic links, so it changes when Kubernetes turns a link to another directory.
std::string describe_version(const std::string& path) {
  struct stat file{};
  if (::stat(path.c_str(), &file) != 0) return "missing;";
  return concat(file.st_dev, " ", file.st_ino, " ", file.st_size, " ", file.st_ctim.tv_sec, " ",
                file.st_ctim.tv_nsec, ";");
}

// Why a rank with the same CAs would refuse the certificate of `context`, or null.
const char* find_fault(SSL_CTX* context) {
  STACK_OF(X509)* chain = nullptr;
  SSL_CTX_get0_chain_certs(context, static_cast<void*>(&chain));
  for (const int purpose : {X509_PURPOSE_SSL_CLIENT, X509_PURPOSE_SSL_SERVER}) {
    const Owned<X509_STORE_CTX, X509_STORE_CTX_free> check(X509_STORE_CTX_new());
    require(check && X509_STORE_CTX_init(check.get(), SSL_CTX_get_cert_store(context),
                                         SSL_CTX_get0_certificate(context), chain) == 1);
    X509_STORE_CTX_set_flags(check.get(), X509_V_FLAG_PARTIAL_CHAIN);
    X509_STORE_CTX_set_purpose(check.get(), purpose);
    const bool is_valid = X509_verify_cert(check.get()) == 1;
    ERR_clear_error();
    if (!is_valid) return X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get()));
  }
  return nullptr;
}

std::vector<NamedFile*> files_of(Credentials& credentials) {
  std::vector<NamedFile*> files{&credentials.certificate, &credentials.key};
  for (NamedFile& authority : credentials.authorities) files.push_back(&authority);
  return files;
}

}  // namespace

RenewedCertificates::RenewedCertificates(Credentials credentials,
                                         std::function<TlsContext()> make_context)
    : credentials_(std::move(credentials)),
      make_context_(std::move(make_context)),
      context_(make_context_()) {
  for (const NamedFile* file : files_of(credentials_)) {
    if (!is_on_disk(file->path) && !piped_.contains(file->path))
      piped_.emplace(file->path, file->read());
  }
  files_ = describe_files();
  load_certificates(context_.get(), credentials_, [this](const NamedFile& file) {
    return piped_.contains(file.path) ? piped_.at(file.path) : file.read();
  });
  trusts_itself_ = find_fault(context_.get()) == nullptr;
  // The program may change its working directory.
  for (NamedFile* file : files_of(credentials_)) {
    std::error_code error;
    const std::filesystem::path absolute = std::filesystem::absolute(file->path, error);
    if (!error && !piped_.contains(file->path)) file->path = absolute;
  }
}

TlsContext RenewedCertificates::current() {
  const std::lock_guard lock(mutex_);
  std::string files = describe_files();
  const bool has_changed = files != files_;
  if (has_changed || RealClock::now() >= next_attempt_) {
    files_ = std::move(files);
    try {
      renew();
      next_attempt_ = RealClock::time_point::max();
    } catch (const InvalidArgument& error) {
      next_attempt_ = RealClock::now() + kBetweenAttempts;
      if (has_changed) log(LogLevel::warning, error.what(), " The earlier files stay in use.");
    }
  }
  require(SSL_CTX_up_ref(context_.get()) == 1);
  return TlsContext(context_.get());
}

std::string RenewedCertificates::describe_files() const {
  std::string versions;
  const auto add = [&](const NamedFile& file) {
    if (piped_.contains(file.path)) return;
    versions += describe_version(file.path);
    std::error_code error;
    for (std::filesystem::directory_iterator entry(file.path, error), end; !error && entry != end;
         entry.increment(error)) {
      versions += describe_version(entry->path());
    }
  };
  add(credentials_.certificate);
  add(credentials_.key);
  for (const NamedFile& authority : credentials_.authorities) add(authority);
  return versions;
}

// Each file may be complete while the set is not: the certificate may have come before its CA, or
// without its intermediates yet.
void RenewedCertificates::renew() {
  TlsContext context = make_context_();
  load_certificates(context.get(), credentials_, [this](const NamedFile& file) {
    if (piped_.contains(file.path)) return piped_.at(file.path);
    if (!is_on_disk(file.path)) file.reject("is no longer a file");
    return file.read();
  });
  const char* fault = find_fault(context.get());
  if (fault != nullptr && trusts_itself_)
    credentials_.certificate.reject("is not accepted by this rank's own CAs: ", fault);
  trusts_itself_ = fault == nullptr;
  context_ = std::move(context);
  log(LogLevel::info, "new links use the certificate with ",
      describe(SSL_CTX_get0_certificate(context_.get())));
}

}  // namespace gloo_rocm
