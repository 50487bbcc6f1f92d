// A part of another store, in which `key` is kept as `prefix/key`.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "gloo/compat/chrono.h"
#include "gloo/rendezvous/store.h"

namespace gloo {
namespace rendezvous {

class PrefixStore : public Store {
 public:
  /// `store` must outlast every call on this store.
  PrefixStore(const std::string& prefix, Store& store) : prefix_(prefix), store_(store) {}

  PrefixStore(const std::string& prefix, std::shared_ptr<Store> store)
      : prefix_(prefix), store_(std::move(store)) {
    GLOO_ENFORCE(store_ != nullptr, "The store is null.");
  }

  void set(const std::string& key, const std::vector<char>& data) override {
    store_->set(joinKey(key), data);
  }

  std::vector<char> get(const std::string& key) override { return store_->get(joinKey(key)); }

  void wait(const std::vector<std::string>& keys) override { wait(keys, kDefaultTimeout); }

  void wait(const std::vector<std::string>& keys,
            const std::chrono::milliseconds& timeout) override {
    store_->wait(joinKeys(keys), timeout);
  }

  std::vector<char> wait_get(const std::string& key,
                             const std::chrono::milliseconds& timeout) override {
    return store_->wait_get(joinKey(key), timeout);
  }

  bool has_v2_support() override { return store_->has_v2_support(); }

  std::vector<std::vector<char>> multi_get(const std::vector<std::string>& keys) override {
    return store_->multi_get(joinKeys(keys));
  }

  void multi_set(const std::vector<std::string>& keys,
                 const std::vector<std::vector<char>>& values) override {
    store_->multi_set(joinKeys(keys), values);
  }

  void append(const std::string& key, const std::vector<char>& data) override {
    store_->append(joinKey(key), data);
  }

  std::int64_t add(const std::string& key, std::int64_t value) override {
    return store_->add(joinKey(key), value);
  }

  bool borrows_a_store() const override { return compat::is_borrowed(store_); }

 protected:
  std::string joinKey(const std::string& key) const { return prefix_ + "/" + key; }

  std::vector<std::string> joinKeys(std::vector<std::string> keys) const {
    for (std::string& key : keys) key = joinKey(key);
    return keys;
  }

  const std::string prefix_;
  std::shared_ptr<Store> store_;
};

}  // namespace rendezvous
}  // namespace gloo
