#include <algorithm>

#include "gloo_rocm/error.h"
#include "gloo_rocm/store.h"

namespace gloo_rocm {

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
