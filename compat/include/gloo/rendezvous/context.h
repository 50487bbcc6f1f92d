// Contexts whose ranks meet in a store, or through another context.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "gloo/compat/chrono.h"
#include "gloo/compat/request.h"
#include "gloo/context.h"
#include "gloo/rendezvous/store.h"

namespace gloo {
namespace rendezvous {

class Context : public ::gloo::Context {
 public:
  Context(int own_rank, int group_size, int bcube_base = 2)
      : ::gloo::Context(own_rank, group_size, bcube_base) {}

  /// Every rank calls it, with a store or prefix that no other context has used. A store that is
  /// passed by reference may be gone once this returns, so the call then waits for the group even
  /// with a lazy device. It has no overloads, because bindings take its address.
  void connectFullMesh(std::shared_ptr<Store> store, std::shared_ptr<transport::Device>& device) {
    GLOO_ENFORCE(store != nullptr, "The store is null.");
    const char* key = "gloo_rocm";
    const std::chrono::milliseconds timeout = getTimeout();
    connect(device, {[store, key](const std::vector<char>& value) { store->set(key, value); },
                     [store, key, timeout] { return store->wait_get(key, timeout); },
                     !compat::is_borrowed(store)});
  }

 private:
  friend class ContextFactory;
};

/// Makes further contexts with the ranks of one that is connected. It needs no store.
class ContextFactory {
 public:
  explicit ContextFactory(std::shared_ptr<::gloo::Context> backingContext)
      : backing_(std::move(backingContext)), request_(compat::Collective::broadcast, backing_) {
    request_.take_slot(*backing_);
  }

  /// A collective. The result has the timeout of the backing context, and may outlive it.
  std::shared_ptr<::gloo::Context> makeContext(std::shared_ptr<transport::Device>& device) {
    auto context = std::make_shared<Context>(backing_->rank, backing_->size);
    context->setTimeout(backing_->getTimeout());
    context->connect(device, compat::bootstrap_by_broadcast([this](void* data, std::size_t bytes) {
                       request_.outputs = {{data, bytes}};
                       backing_->connected().run(request_);
                     }));
    return context;
  }

 private:
  std::shared_ptr<::gloo::Context> backing_;
  compat::Request request_;
};

}  // namespace rendezvous
}  // namespace gloo
