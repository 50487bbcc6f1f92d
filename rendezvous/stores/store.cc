// The stores that gloo_rocm/store.h declares.
#include "gloo_rocm/store.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>

#include "gloo_rocm/error.h"
#include "support/deadline.h"

namespace gloo_rocm {

struct MemoryStore::State {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::string, std::string> values;
};

MemoryStore::MemoryStore() : state_(std::make_unique<State>()) {}
MemoryStore::~MemoryStore() = default;

void MemoryStore::set(const std::string& key, const std::string& value) {
  const std::lock_guard lock(state_->mutex);
  state_->values.insert_or_assign(key, value);
  state_->changed.notify_all();
}

std::string MemoryStore::get(const std::string& key) {
  const std::lock_guard lock(state_->mutex);
  const auto entry = state_->values.find(key);
  return entry == state_->values.end() ? std::string() : entry->second;
}

bool MemoryStore::wait(const std::string& key, std::chrono::milliseconds timeout) {
  const Deadline deadline = Deadline::after(timeout);
  std::unique_lock lock(state_->mutex);
  while (!state_->values.contains(key)) {
    if (deadline.has_passed()) return false;
    state_->changed.wait_for(lock, deadline.longest_sleep());
  }
  return true;
}

void MemoryStore::remove(const std::string& key) {
  const std::lock_guard lock(state_->mutex);
  state_->values.erase(key);
}

struct PrefixStore::State {
  std::string prefix;  // With its slash.
  Store& store;
};

PrefixStore::PrefixStore(const std::string& prefix, Store& store)
    : state_(new State{prefix + "/", store}) {
  if (!std::ranges::all_of(prefix, [](char c) { return c >= ' ' && c <= '~'; })) {
    throw InvalidArgument("the prefix of a PrefixStore must be printable ASCII, as keys are");
  }
}

PrefixStore::~PrefixStore() = default;

void PrefixStore::set(const std::string& key, const std::string& value) {
  state_->store.set(state_->prefix + key, value);
}

std::string PrefixStore::get(const std::string& key) {
  return state_->store.get(state_->prefix + key);
}

bool PrefixStore::wait(const std::string& key, std::chrono::milliseconds timeout) {
  return state_->store.wait(state_->prefix + key, timeout);
}

void PrefixStore::remove(const std::string& key) {
  state_->store.remove(state_->prefix + key);
}

}  // namespace gloo_rocm
