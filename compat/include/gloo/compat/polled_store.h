// What the file and Redis stores share: keys are set once, and a wait polls.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "gloo/compat/chrono.h"
#include "gloo/compat/deadline.h"
#include "gloo/compat/export.h"
#include "gloo/rendezvous/store.h"

namespace gloo {
namespace compat {

/// Keeps a store's values. Thread-safe. Its calls throw IoException if they cannot reach the
/// values.
class StoreBackend {
 public:
  virtual ~StoreBackend() = default;

  /// False if the key has a value already.
  virtual bool put(const std::string& key, const std::vector<char>& value) = 0;
  virtual bool has(const std::string& key) = 0;
  virtual std::vector<char> get(const std::string& key) = 0;
};

GLOO_COMPAT_API std::shared_ptr<StoreBackend> open_directory(const std::string& path);
GLOO_COMPAT_API std::shared_ptr<StoreBackend> open_redis(const std::string& host, int port);

class PolledStore : public rendezvous::Store {
 public:
  void set(const std::string& key, const std::vector<char>& data) override {
    const bool is_new = backend_->put(key, data);
    GLOO_ENFORCE(is_new, "The key '", key, "' is already set. Give each run a prefix of its own.");
  }

  /// Waits for the key.
  std::vector<char> get(const std::string& key) override {
    wait({key});
    return backend_->get(key);
  }

  /// Whether all keys have a value.
  bool check(const std::vector<std::string>& keys) {
    return std::all_of(keys.begin(), keys.end(),
                       [this](const std::string& key) { return backend_->has(key); });
  }

  void wait(const std::vector<std::string>& keys) override { wait(keys, kDefaultTimeout); }

  void wait(const std::vector<std::string>& keys,
            const std::chrono::milliseconds& timeout) override {
    auto missing = keys.begin();
    const auto has_all = [&] {
      while (missing != keys.end() && backend_->has(*missing)) ++missing;
      return missing == keys.end();
    };
    if (!poll_within(unlimited_if_zero(timeout), has_all)) throw_store_timeout(*missing, timeout);
  }

 protected:
  explicit PolledStore(std::shared_ptr<StoreBackend> backend) : backend_(std::move(backend)) {}

 private:
  std::shared_ptr<StoreBackend> backend_;
};

}  // namespace compat
}  // namespace gloo
