#include "rendezvous/stores/store_url.h"

#include <charconv>
#include <optional>

#include "gloo_rocm/error.h"
#include "rendezvous/stores/file_store.h"
#include "rendezvous/stores/tcp_store.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

// Nothing if an escape is malformed or stands for NUL, which no path can hold.
std::optional<std::string> percent_decode(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    if (byte == '%') {
      const std::string_view digits = text.substr(i + 1, 2);
      const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr;
      if (end - digits.data() != 2) return std::nullopt;
      i += 2;
    }
    if (byte == 0) return std::nullopt;
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

std::optional<StoreUrl> to_file_url(std::string_view path) {
  if (to_lower(path).starts_with("localhost/")) path.remove_prefix(path.find('/'));
  const std::optional<std::string> directory = percent_decode(path);
  if (!path.starts_with('/') || !directory) return std::nullopt;
  return FileStoreUrl{*directory};
}

std::optional<StoreUrl> to_tcp_url(std::string_view address) {
  const std::size_t colon = address.rfind(':');
  if (colon == address.npos) return std::nullopt;
  // Without brackets, the last group of an IPv6 address could pass for a port.
  if (address.find(':') != colon && !address.starts_with('[')) return std::nullopt;
  const std::optional<std::string> host = to_host(address.substr(0, colon));
  const std::int64_t port = to_integer(address.substr(colon + 1)).value_or(0);
  if (!host || port < 1 || port > 65535) return std::nullopt;
  return TcpStoreUrl{*host, static_cast<std::uint16_t>(port)};
}

// Error messages end up in logs.
std::string hide_password(std::string_view text) {
  const std::size_t scheme_end = text.find("://");
  const std::size_t start = scheme_end == text.npos ? 0 : scheme_end + 3;
  const std::size_t end = text.rfind('@');
  if (end == text.npos || end < start) return std::string(text);
  return concat(text.substr(0, start), "***", text.substr(end));
}

}  // namespace

StoreUrl parse_store_url(std::string_view setting, std::string_view text) {
  text = trim(text);
  const std::size_t scheme_end = text.find("://");
  const std::string scheme = scheme_end == text.npos ? "" : to_lower(text.substr(0, scheme_end));
  std::string_view rest = scheme.empty() ? text : text.substr(scheme_end + 3);
  while (rest.size() > 1 && rest.find_last_of("/,;") == rest.size() - 1) rest.remove_suffix(1);

  if (scheme == "file") {
    if (auto url = to_file_url(rest)) return *url;
    refuse(setting, text, "file:///directory, with three slashes, and %25 for a percent sign");
  }
  if (scheme == "tcp") {
    if (auto url = to_tcp_url(rest)) return *url;
    refuse(setting, hide_password(text),
           "tcp://host:port or tcp://[IPv6 address]:port, with a port from 1 to 65535");
  }
  refuse(setting, hide_password(text), "file:///directory or tcp://host:port");
}

StoreUrl resolve_store(const Options& options) {
  if (options.store) return parse_store_url("Options::store", *options.store);
  if (const auto url = read_variable("GLOO_ROCM_STORE")) {
    return parse_store_url("GLOO_ROCM_STORE", *url);
  }

  const std::optional<std::string> address = read_variable("MASTER_ADDR");
  const std::optional<std::string> port = read_variable("MASTER_PORT");
  if (!address || !port) {
    throw InvalidArgument(concat(
        "the ranks have no store to meet in. Set GLOO_ROCM_STORE or Options::store to "
        "file:///directory or tcp://host:port, or set MASTER_ADDR and MASTER_PORT.",
        address ? " Only MASTER_ADDR is set." : "", port ? " Only MASTER_PORT is set." : ""));
  }
  const std::optional<std::string> host = to_host(*address);
  if (!host) refuse("MASTER_ADDR", *address, "the name or address of rank 0's host, with no port");
  return TcpStoreUrl{*host,
                     static_cast<std::uint16_t>(parse_integer("MASTER_PORT", *port, 1, 65535))};
}

std::string describe(const StoreUrl& url) {
  if (const auto* file = std::get_if<FileStoreUrl>(&url)) return "file://" + file->directory;
  const auto& [host, port] = std::get<TcpStoreUrl>(url);
  return concat("tcp://", host.find(':') == host.npos ? host : concat("[", host, "]"), ":", port);
}

std::optional<Endpoint> loopback_address(const StoreUrl& url) {
  const auto* tcp = std::get_if<TcpStoreUrl>(&url);
  return tcp != nullptr ? loopback_endpoint(*tcp) : std::nullopt;
}

std::unique_ptr<Store> open_store(const StoreUrl& url, int rank,
                                  std::chrono::milliseconds timeout) {
  if (const auto* file = std::get_if<FileStoreUrl>(&url)) {
    return std::make_unique<FileStore>(file->directory);
  }
  return std::make_unique<TcpStore>(std::get<TcpStoreUrl>(url), /*serves=*/rank == 0, timeout);
}

}  // namespace gloo_rocm
