#include "rendezvous/stores/store_url.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "gloo_rocm/error.h"
#include "rendezvous/stores/redis_store.h"
#include "rendezvous/stores/tcp_store.h"
#include "rendezvous/stores/torch_store.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

constexpr std::string_view kRedisForm = "://[user:password@]host[:port][/prefix]";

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

std::optional<TcpStoreUrl> to_tcp_url(std::string_view address) {
  const std::size_t colon = address.rfind(':');
  if (colon == address.npos) return std::nullopt;
  // Without brackets, the last group of an IPv6 address could pass for a port.
  if (address.find(':') != colon && !address.starts_with('[')) return std::nullopt;
  const std::optional<std::string> host = to_host(address.substr(0, colon));
  const std::uint16_t port = to_port(address.substr(colon + 1));
  if (!host || port == 0) return std::nullopt;
  return TcpStoreUrl{*host, port};
}

// The parameters have the names of redis-cli's options.
std::optional<Credentials> to_tls_files(std::string_view query) {
  Credentials files;
  for (const std::string_view parameter : split(query, "&")) {
    const std::size_t equals = parameter.find('=');
    if (equals == parameter.npos) return std::nullopt;
    const std::string name = to_lower(trim(parameter.substr(0, equals)));
    const std::string path = percent_decode(trim(parameter.substr(equals + 1))).value_or("");
    if (path.empty()) return std::nullopt;
    const NamedFile file{"the store's " + name, path};
    if (name == "cacert") {
      files.authorities.push_back(file);
    } else if (name == "cert" && !files.has_certificate()) {
      files.certificate = file;
    } else if (name == "key" && files.key.path.empty()) {
      files.key = file;
    } else {
      return std::nullopt;
    }
  }
  if (!files.has_certificate() && !files.key.path.empty()) return std::nullopt;
  if (files.key.path.empty()) files.key = files.certificate;
  return files;
}

std::optional<StoreUrl> to_redis_url(std::string_view rest, bool has_tls) {
  RedisStoreUrl url;
  if (const std::size_t at = rest.rfind('@'); at != rest.npos) {
    const std::string_view login = rest.substr(0, at);
    // With a slash before it, the @ could as well be part of the prefix.
    if (login.find('/') != login.npos) return std::nullopt;
    const std::size_t colon = login.find(':');
    const auto user = percent_decode(colon == login.npos ? "" : login.substr(0, colon));
    url.password = percent_decode(colon == login.npos ? login : login.substr(colon + 1));
    if (!user || !url.password) return std::nullopt;
    url.user = *user;
    // What a script makes of "redis://$USER:$PASSWORD@host" when neither is set.
    if (url.user.empty() && url.password->empty()) url.password.reset();
    rest.remove_prefix(at + 1);
  }
  if (has_tls) {
    const std::size_t query = std::min(rest.find('?'), rest.size());
    url.tls = to_tls_files(rest.substr(std::min(query + 1, rest.size())));
    if (!url.tls) return std::nullopt;
    rest = trim(rest.substr(0, query));
    while (rest.ends_with('/')) rest.remove_suffix(1);
  }
  // Other clients take options after a question mark, the password among them.
  if (rest.find('?') != rest.npos) return std::nullopt;
  const std::string_view address = rest.substr(0, rest.find('/'));
  const bool has_port = address.find(':') != address.npos && !address.ends_with(']');
  const auto server = to_tcp_url(concat(address, has_port ? "" : ":6379"));
  const auto prefix = percent_decode(rest.substr(std::min(address.size() + 1, rest.size())));
  if (!server || !prefix) return std::nullopt;
  url.server = *server;
  url.prefix = *prefix;
  return url;
}

// The URL's scheme in lower case, without "://". Empty if `text` has no scheme.
std::string scheme_of(std::string_view text) {
  const std::size_t end = text.find(':');
  const bool has_one = end != text.npos && text.substr(end).starts_with("://");
  return has_one ? to_lower(text.substr(0, end)) : "";
}

// Masks any password in a URL, since error messages end up in logs.
std::string hide_password(std::string_view text) {
  const std::size_t start = scheme_of(text).empty() ? 0 : text.find(':') + 3;
  const std::size_t at = text.rfind('@');
  const std::size_t query = text.find('?');
  // In a malformed Redis URL, a password may be anywhere.
  const bool is_unclear =
      to_lower(text).starts_with("redis") && (at == text.npos || text.find('=', at) != text.npos);
  if (is_unclear || (at != text.npos && query < at)) return concat(text.substr(0, start), "***");
  const std::string shown = concat(text.substr(0, query), query == text.npos ? "" : "?***");
  if (at == text.npos || at < start) return shown;
  return concat(text.substr(0, start), "***", shown.substr(at));
}

[[noreturn]] void refuse_because(std::string_view setting, std::string_view text,
                                 std::string_view reason) {
  throw InvalidArgument(concat(setting, "=", hide_password(text), " cannot be used: ", reason));
}

std::string host_and_port(const TcpStoreUrl& url) {
  const bool is_ipv6 = url.host.find(':') != std::string::npos;
  return concat(is_ipv6 ? concat("[", url.host, "]") : url.host, ":", url.port);
}

std::unique_ptr<Store> open_redis(const RedisStoreUrl& url,
                                  std::optional<std::chrono::milliseconds> timeout) {
  if constexpr (GLOO_ROCM_HAS_REDIS) return open_redis_store(url, timeout);
  throw InvalidArgument(concat("the store ", describe(url),
                               " needs Redis support, which this gloo_rocm was built without. "
                               "Install hiredis and configure it with -DUSE_REDIS=ON."));
}

}  // namespace

StoreUrl parse_store_url(std::string_view setting, std::string_view text) {
  text = trim(text);
  const std::string scheme = scheme_of(text);
  std::string_view rest = scheme.empty() ? text : text.substr(scheme.size() + 3);
  while (rest.size() > 1 && rest.find_last_of("/,; \t") == rest.size() - 1) rest.remove_suffix(1);

  if (scheme == "file") {
    if (auto url = to_file_url(rest)) return *url;
    refuse(setting, text, "file:///directory, with three slashes, and %25 for a percent sign");
  }
  if (scheme == "tcp") {
    if (auto url = to_tcp_url(rest)) return *url;
    refuse(setting, hide_password(text),
           "tcp://host:port or tcp://[IPv6 address]:port, with a port from 1 to 65535");
  }
  if (scheme == "redis" || scheme == "rediss") {
    const bool has_tls = scheme == "rediss";
    if (auto url = to_redis_url(rest, has_tls)) return *url;
    refuse(setting, hide_password(text),
           concat(scheme, kRedisForm, has_tls ? "[?cacert=FILE&cert=FILE&key=FILE]" : "",
                  ", with an IPv6 address in brackets, and %2F, %40, %3F and %25 for "
                  "a /, @, ? and % in the user, password or prefix",
                  has_tls ? ". A key needs a cert" : ""));
  }
  if (scheme == "mpi" || (scheme.empty() && to_lower(trim(rest)) == "mpi")) {
    refuse_because(setting, text,
                   "it is for gloo-rocm-bench built with -DUSE_MPI=ON. A program calls "
                   "gloo_rocm::from_mpi() of <gloo_rocm/mpi.h> instead.");
  }
  refuse(setting, hide_password(text),
         concat("file:///directory, tcp://host:port or redis", kRedisForm, " (rediss:// for TLS)"));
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
        "file:///directory, tcp://host:port or redis://host, or set MASTER_ADDR and MASTER_PORT.",
        address ? " Only MASTER_ADDR is set." : "", port ? " Only MASTER_PORT is set." : ""));
  }
  const std::optional<std::string> host = to_host(*address);
  if (!host) refuse("MASTER_ADDR", *address, "the name or address of rank 0's host, with no port");
  const TcpStoreUrl master{
      *host, static_cast<std::uint16_t>(parse_integer("MASTER_PORT", *port, 1, 65535))};
  constexpr const char* kAgent = "TORCHELASTIC_USE_AGENT_STORE";
  if (!parse_boolean(kAgent, read_variable(kAgent).value_or("no"))) return master;
  return TorchStoreUrl{master, to_integer(read_variable("GROUP_WORLD_SIZE").value_or("")) > 1};
}

std::string describe(const StoreUrl& url) {
  if (const auto* file = std::get_if<FileStoreUrl>(&url)) return "file://" + file->directory;
  if (const auto* redis = std::get_if<RedisStoreUrl>(&url)) {
    return concat(redis->tls ? "rediss://" : "redis://", host_and_port(redis->server),
                  redis->prefix.empty() ? "" : "/", redis->prefix);
  }
  if (const auto* torch = std::get_if<TorchStoreUrl>(&url)) {
    return host_and_port(torch->server) + " (torchrun's agent)";
  }
  return "tcp://" + host_and_port(std::get<TcpStoreUrl>(url));
}

std::optional<Endpoint> loopback_address(const StoreUrl& url) {
  if (const auto* tcp = std::get_if<TcpStoreUrl>(&url)) return loopback_endpoint(*tcp);
  if (const auto* redis = std::get_if<RedisStoreUrl>(&url)) return loopback_endpoint(redis->server);
  const auto* torch = std::get_if<TorchStoreUrl>(&url);
  if (torch == nullptr || torch->has_other_nodes) return std::nullopt;
  return loopback_endpoint(torch->server);
}

std::unique_ptr<Store> open_store(const StoreUrl& url, int rank, std::chrono::milliseconds timeout,
                                  const StoreAccess& access) {
  if (const auto* file = std::get_if<FileStoreUrl>(&url)) return open_file_store(*file);
  if (const auto* redis = std::get_if<RedisStoreUrl>(&url)) return open_redis(*redis, timeout);
  if (const auto* torch = std::get_if<TorchStoreUrl>(&url))
    return open_torch_store(*torch, timeout);
  return open_tcp_store(std::get<TcpStoreUrl>(url), /*serves=*/rank == 0, timeout, access);
}

std::unique_ptr<Store> open_store(std::string_view url) {
  const StoreUrl parsed = parse_store_url("open_store: the URL", url);
  if (const auto* file = std::get_if<FileStoreUrl>(&parsed)) return open_file_store(*file);
  const auto* redis = std::get_if<RedisStoreUrl>(&parsed);
  if (redis == nullptr) {
    throw InvalidArgument(concat("open_store: ", describe(parsed),
                                 " exists only while a group starts; use a file or Redis store"));
  }
  std::unique_ptr<Store> store = open_redis(*redis, std::nullopt);
  store->wait("gloo_rocm", {});  // Connects.
  return store;
}

}  // namespace gloo_rocm
