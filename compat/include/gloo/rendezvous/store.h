// The base of the stores in which ranks meet. Connecting sets one key, once, and waits for it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "gloo/common/logging.h"
#include "gloo/common/store.h"
#include "gloo/compat/chrono.h"

// PyTorch asks whether the calls from has_v2_support() on are there to be overridden.
#define GLOO_STORE_HAS_STORE_V2 1

namespace gloo {
namespace compat {

// Before C++17, only a template's static member can be defined in a header.
template <class = void>
struct StoreDefaults {
  static constexpr std::chrono::milliseconds kDefaultTimeout{30000};
};

#if __cplusplus < 201703L
template <class Unused>
constexpr std::chrono::milliseconds StoreDefaults<Unused>::kDefaultTimeout;
#endif

[[noreturn]] inline void throw_store_timeout(const std::string& key,
                                             std::chrono::milliseconds timeout) {
  throw IoException(
      MakeString("Wait timeout: the store has no key '", key, "' after ", timeout.count(), "ms"));
}

}  // namespace compat

namespace rendezvous {

class Store : public IStore, public compat::StoreDefaults<> {
 public:
  virtual void wait(const std::vector<std::string>& keys) = 0;

  void wait(const std::vector<std::string>& keys,
            const std::chrono::milliseconds& /*timeout*/) override {
    wait(keys);
  }

  bool has_v2_support() override { return false; }

  std::vector<std::vector<char>> multi_get(const std::vector<std::string>& /*keys*/) override {
    refuse("multi_get");
  }

  void multi_set(const std::vector<std::string>& /*keys*/,
                 const std::vector<std::vector<char>>& /*values*/) override {
    refuse("multi_set");
  }

  void append(const std::string& /*key*/, const std::vector<char>& /*data*/) override {
    refuse("append");
  }

  std::int64_t add(const std::string& /*key*/, std::int64_t /*value*/) override { refuse("add"); }

  /// Whether it refers to a store that it does not keep alive. Gloo has no such call.
  virtual bool borrows_a_store() const { return false; }

  /// Lets a program pass a store by reference, as Gloo's earlier releases expect. The pointer does
  /// not keep the store alive.
  operator std::shared_ptr<Store>() & { return {std::shared_ptr<Store>(), this}; }

 private:
  [[noreturn]] static void refuse(const char* call) {
    throw InvalidOperationException(MakeString("this store does not support ", call));
  }
};

}  // namespace rendezvous

namespace compat {

/// Whether the store, or a store that it refers to, may be gone while this pointer exists.
inline bool is_borrowed(const std::shared_ptr<rendezvous::Store>& store) {
  return store.use_count() == 0 || store->borrows_a_store();
}

}  // namespace compat
}  // namespace gloo
