// The interface of a key-value store. Derive from rendezvous::Store, which has defaults.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "gloo/compat/chrono.h"

// PyTorch asks whether stores are passed as shared pointers.
#define GLOO_SHARED_STORE

namespace gloo {

class IStore {
 public:
  virtual ~IStore() = default;

  virtual void set(const std::string& key, const std::vector<char>& data) = 0;
  virtual std::vector<char> get(const std::string& key) = 0;

  /// Throws unless all keys have a value in time.
  virtual void wait(const std::vector<std::string>& keys,
                    const std::chrono::milliseconds& timeout) = 0;

  virtual std::vector<char> wait_get(const std::string& key,
                                     const std::chrono::milliseconds& timeout) {
    wait({key}, timeout);
    return get(key);
  }

  /// Whether the four calls below work. The library needs none of them.
  virtual bool has_v2_support() = 0;
  virtual std::vector<std::vector<char>> multi_get(const std::vector<std::string>& keys) = 0;
  virtual void multi_set(const std::vector<std::string>& keys,
                         const std::vector<std::vector<char>>& values) = 0;
  virtual void append(const std::string& key, const std::vector<char>& data) = 0;
  virtual std::int64_t add(const std::string& key, std::int64_t value) = 0;
};

}  // namespace gloo
