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
    const auto deadline = compat::deadline_after(compat::unlimited_if_zero(timeout));
    std::unique_lock<std::mutex> lock(mutex_);
    for (const std::string& key : keys) {
      if (!has_grown_.wait_until(lock, deadline, [&] { return values_.count(key) > 0; }))
        compat::throw_store_timeout(key, timeout);
    }
  }

 private:
  std::mutex mutex_;
  std::condition_variable has_grown_;
  std::unordered_map<std::string, std::vector<char>> values_;
};

}  // namespace rendezvous
}  // namespace gloo
