// The URLs that name a store, and opening the store that a URL names.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "gloo_rocm/options.h"
#include "gloo_rocm/store.h"
#include "rendezvous/job_id.h"
#include "rendezvous/job_key.h"
#include "support/endpoint.h"
#include "transport/tls/tls.h"

namespace gloo_rocm {

struct FileStoreUrl {
  std::string directory;
};

struct TcpStoreUrl {
  std::string host;
  std::uint16_t port = 0;
};

struct RedisStoreUrl {
  TcpStoreUrl server;
  std::string user{};
  std::optional<std::string> password{};
  std::string prefix{};
  std::optional<Credentials> tls{};  ///< Set for rediss://, with the files that the URL names.
};

/// The store of torchrun's agent. Only the environment can name it.
struct TorchStoreUrl {
  TcpStoreUrl server;

  /// If so, "localhost" in `server` does not mean that the whole job is on this host.
  bool has_other_nodes = false;
};

using StoreUrl = std::variant<FileStoreUrl, TcpStoreUrl, RedisStoreUrl, TorchStoreUrl>;

/// What the built-in store and its clients must have in common.
struct StoreAccess {
  JobKey key{};
  JobId job{};

  /// If not null, the server sets this flag when it rejects a client. It must outlive the store.
  std::atomic<bool>* has_rejected = nullptr;
};

/// Throws InvalidArgument, naming `setting`, if `text` is no store URL.
StoreUrl parse_store_url(std::string_view setting, std::string_view text);

/// The store that `options` or the environment names. Throws InvalidArgument if neither names one.
StoreUrl resolve_store(const Options& options);

/// The URL in its plain form, for messages. It shows no user and no password.
std::string describe(const StoreUrl& url);

/// The store's address if only this host can reach it, so that the whole job is on this host.
std::optional<Endpoint> loopback_address(const StoreUrl& url);

/// Opens the store for `rank`. A TCP store is served by rank 0 until that rank destroys it.
/// A store with a server waits for that server until `timeout` from now. Only the TCP store
/// uses `access`.
std::unique_ptr<Store> open_store(const StoreUrl& url, int rank, std::chrono::milliseconds timeout,
                                  const StoreAccess& access = {});

/// What open_store() does for a directory, which is created if it is missing.
std::unique_ptr<Store> open_file_store(const FileStoreUrl& url);

}  // namespace gloo_rocm
