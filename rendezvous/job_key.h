// The key with which a rank authenticates itself, to the built-in store and in every handshake.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "control/hmac.h"
#include "support/endpoint.h"

namespace gloo_rocm {

enum class KeySource : std::uint8_t {
  none,  ///< The network is trusted, or the store decides who may read the token.
  secret,
  launcher,
  file,
  same_user,  ///< No key: on loopback, the kernel says which user owns a connection.
};

struct JobKey {
  KeySource source = KeySource::none;
  HmacKey hmac = HmacKey();
  std::string path{};  ///< Of the file, if that is the source.

  /// No key if `secret` is empty.
  static JobKey of_secret(const std::string& secret);
};

/// gloo_rocm/key in the user's configuration directory. Throws InvalidArgument if the user has no
/// such directory.
std::string key_file_path();

/// The user's random key in the file `path`, which is created if it is missing. Concurrent calls
/// get the same key. Throws InvalidArgument if the file cannot be made, holds no key, or is open to
/// other users.
std::string read_or_create_key_file(const std::string& path);

/// The key of a job that meets in the built-in store, has no secret and does not trust the network.
/// `loopback` is the store's address if only this host can reach it. Throws InvalidArgument if the
/// job needs the user's key file, and that cannot be used.
JobKey find_default_key(const std::string& launcher_key, const std::optional<Endpoint>& loopback);

/// Says why `store`, whose key comes from `theirs`, and a rank with the key `own` refuse each
/// other, and what to do about it.
std::string describe_other_key(const std::string& store, KeySource theirs, const JobKey& own);

}  // namespace gloo_rocm
