// Keys and certificates, made up for one test.
#pragma once

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <string>

#include "transport/tls/certificates.h"

namespace gloo_rocm {

class Identity {
 public:
  struct Properties {
    const Identity* issuer = nullptr;  ///< Null to sign itself.
    bool is_ca = false;
    int first_day = -1;  ///< Counted from today.
    int last_day = 1;
    const char* usage = nullptr;
    const char* hosts = nullptr;  ///< As in "DNS:localhost,IP:127.0.0.1".
  };

  Identity(const std::string& name, const Properties& properties)
      : key_(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256")), certificate_(X509_new()) {
    X509* certificate = certificate_.get();
    const Identity& issuer = properties.issuer != nullptr ? *properties.issuer : *this;
    X509_set_version(certificate, X509_VERSION_3);
    X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                               reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0);
    X509_set_issuer_name(certificate, X509_get_subject_name(issuer.certificate_.get()));
    X509_time_adj_ex(X509_getm_notBefore(certificate), properties.first_day, 0, nullptr);
    X509_time_adj_ex(X509_getm_notAfter(certificate), properties.last_day, 0, nullptr);
    X509_set_pubkey(certificate, key_.get());
    if (properties.is_ca) extend(NID_basic_constraints, "CA:TRUE");
    if (properties.usage != nullptr) extend(NID_ext_key_usage, properties.usage);
    if (properties.hosts != nullptr) extend(NID_subject_alt_name, properties.hosts);
    require(X509_sign(certificate, issuer.key_.get(), EVP_sha256()) > 0);
  }

  std::string certificate() const {
    return written([&](BIO* out) { PEM_write_bio_X509(out, certificate_.get()); });
  }

  std::string key(const char* password = nullptr,
                  decltype(&PEM_write_bio_PrivateKey) write = PEM_write_bio_PrivateKey) const {
    return written([&](BIO* out) {
      write(out, key_.get(), password != nullptr ? EVP_aes_128_cbc() : nullptr, nullptr, 0, nullptr,
            const_cast<char*>(password));
    });
  }

 private:
  void extend(int kind, const char* value) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, nullptr, kind, value));
    X509_add_ext(certificate_.get(), extension.get(), -1);
  }

  template <class Write>
  static std::string written(Write write) {
    const Owned<BIO, BIO_free> out(BIO_new(BIO_s_mem()));
    write(out.get());
    char* data = nullptr;
    const long size = BIO_get_mem_data(out.get(), &data);
    return {data, static_cast<std::size_t>(size)};
  }

  Owned<EVP_PKEY, EVP_PKEY_free> key_;
  Owned<X509, X509_free> certificate_;
};

}  // namespace gloo_rocm
