// A store in memory, for ranks that are threads of one process.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "gloo/compat/chrono.h"
#include "gloo/compat/deadline.h"
#include "gloo/rendezvous/store.h"

namespace gloo {
namespace rendezvous {

class HashStore : public Store {
 public:
  /// A key can be set only once.
  void set(const std::string& key, const std::vector<char>& data) override {
    const std::lock_guard<std::mutex> lock(mutex_);
    const bool is_new = values_.emplace(key, data).second;
    GLOO_ENFORCE(is_new, "The key '", key, "' is already set.");
    has_grown_.notify_all();
  }

  /// Empty if the key has no value.
  std::vector<char> get(const std::string& key) override {
    const std::lock_guard<std::mutex> lock(mutex_);
    const auto found = values_.find(key);
    return found == values_.end() ? std::vector<char>() : found->second;
  }

  void wait(const std::vector<std::string>& keys) override { wait(keys, kDefaultTimeout); }

  void wait(const std::vector<std::string>& keys,
            const std::chrono::milliseconds& timeout) override {
    auto missing = keys.begin();
    const auto has_all = [&] {
      while (missing != keys.end() && values_.count(*missing) > 0) ++missing;
      return missing == keys.end();
    };
    std::unique_lock<std::mutex> lock(mutex_);
    if (!compat::wait_within(has_grown_, lock, compat::unlimited_if_zero(timeout), has_all))
      compat::throw_store_timeout(*missing, timeout);
  }

 private:
  std::mutex mutex_;
  std::condition_variable has_grown_;
  std::unordered_map<std::string, std::vector<char>> values_;
};

}  // namespace rendezvous
}  // namespace gloo
