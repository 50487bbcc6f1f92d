#include "transport/tls/certificates.h"

#include <openssl/pem.h>

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <vector>

#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using Bio = Owned<BIO, BIO_free>;
using Certificate = Owned<X509, X509_free>;

// OpenSSL's reader wants each marker at the start of a line. Editors add byte-order marks or save
// UTF-16, YAML indents, and `cat` joins two files that lack a final line end.
Bio open_pem(std::string text) {
  std::erase(text, '\0');
  constexpr std::string_view kBegin = "-----BEGIN ";
  for (auto at = text.find(kBegin); at != text.npos; at = text.find(kBegin, at + 2)) {
    text.insert(at, 1, '\n');
  }
  std::string lines = "\n";
  for (const std::string_view line : split(text, "\r\n")) {
    // A blank line must follow the headers of an encrypted key.
    lines += concat(line, line.starts_with("DEK-Info:") ? "\n\n" : "\n");
  }
  Bio pem(BIO_new(BIO_s_mem()));
  require(pem && BIO_write(pem.get(), lines.data(), static_cast<int>(lines.size())) > 0);
  return pem;
}

// Without this, OpenSSL would ask for a password at the terminal.
int give_no_password(char* /*buffer*/, int /*size*/, int /*is_for_writing*/, void* /*context*/) {
  return -1;
}

std::vector<Certificate> read_certificates(const NamedFile& file, const std::string& text) {
  const Bio pem = open_pem(text);
  std::vector<Certificate> found;
  while (X509* next = PEM_read_bio_X509_AUX(pem.get(), nullptr, give_no_password, nullptr)) {
    found.emplace_back(next);
  }
  if (const OpensslError end = OpensslError::take(); end.reason() != PEM_R_NO_START_LINE) {
    file.reject("holds a damaged certificate: ", end.text());
  }
  if (found.empty()) file.reject("holds no PEM certificate (-----BEGIN CERTIFICATE-----)");
  return found;
}

Owned<EVP_PKEY, EVP_PKEY_free> read_key(const NamedFile& file, const std::string& text) {
  Owned<EVP_PKEY, EVP_PKEY_free> key(
      PEM_read_bio_PrivateKey(open_pem(text).get(), nullptr, give_no_password, nullptr));
  ERR_clear_error();
  if (key) return key;
  if (text.find("ENCRYPTED") != text.npos)
    file.reject("is encrypted. Remove the password with `openssl pkey`");
  file.reject("holds no readable PEM private key (-----BEGIN PRIVATE KEY-----)");
}

void load_identity(SSL_CTX* context, const Credentials& credentials, const ReadFile& read) {
  const std::string text = read(credentials.certificate);
  const std::vector<Certificate> chain = read_certificates(credentials.certificate, text);
  const bool is_one_file = credentials.key.path == credentials.certificate.path;
  const auto key = read_key(credentials.key, is_one_file ? text : read(credentials.key));
  const auto own = std::ranges::find_if(chain, [&key](const Certificate& certificate) {
    return X509_check_private_key(certificate.get(), key.get()) == 1;
  });
  ERR_clear_error();
  if (own == chain.end()) {
    credentials.key.reject("does not match the certificate ", credentials.certificate.path, " (",
                           describe(chain.front().get()), ")");
  }
  bool is_accepted = SSL_CTX_use_certificate(context, own->get()) == 1 &&
                     SSL_CTX_use_PrivateKey(context, key.get()) == 1;
  for (const Certificate& other : chain) {
    is_accepted = is_accepted && (other == *own || SSL_CTX_add1_chain_cert(context, other.get()));
  }
  if (!is_accepted) credentials.certificate.reject("is refused: ", OpensslError::take().text());
}

// Reads every file and skips those without a certificate, so `openssl rehash` is not needed.
std::vector<Certificate> read_directory(const NamedFile& directory) {
  std::vector<Certificate> found;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(directory.path, error)) {
    if (std::error_code ignored; !entry.is_regular_file(ignored)) continue;
    try {
      const NamedFile file{"", entry.path()};
      std::ranges::move(read_certificates(file, file.read()), std::back_inserter(found));
    } catch (const InvalidArgument&) {
      continue;
    }
  }
  if (error) directory.reject("cannot be read: ", error.message());
  if (found.empty()) directory.reject("is a directory without a readable PEM certificate");
  return found;
}

}  // namespace

void load_certificates(SSL_CTX* context, const Credentials& credentials, const ReadFile& read) {
  if (credentials.has_certificate()) load_identity(context, credentials, read);
  for (const NamedFile& source : credentials.authorities) {
    std::error_code ignored;
    const bool is_directory = std::filesystem::is_directory(source.path, ignored);
    for (const Certificate& ca :
         is_directory ? read_directory(source) : read_certificates(source, read(source))) {
      require(X509_STORE_add_cert(SSL_CTX_get_cert_store(context), ca.get()) == 1);
    }
  }
  // Whatever the user lists is trusted, be it a root or an intermediate.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
}

std::string describe(const X509* certificate) {
  const Bio text(BIO_new(BIO_s_mem()));
  require(text != nullptr);
  BIO_puts(text.get(), "subject ");
  X509_NAME_print_ex(text.get(), X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253);
  BIO_puts(text.get(), ", issuer ");
  X509_NAME_print_ex(text.get(), X509_get_issuer_name(certificate), 0, XN_FLAG_RFC2253);
  BIO_puts(text.get(), ", valid from ");
  ASN1_TIME_print_ex(text.get(), X509_get0_notBefore(certificate), ASN1_DTFLGS_ISO8601);
  BIO_puts(text.get(), " to ");
  ASN1_TIME_print_ex(text.get(), X509_get0_notAfter(certificate), ASN1_DTFLGS_ISO8601);
  char* data = nullptr;
  const long size = BIO_get_mem_data(text.get(), &data);
  return {data, static_cast<std::size_t>(size)};
}

}  // namespace gloo_rocm
