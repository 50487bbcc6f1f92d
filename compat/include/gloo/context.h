// One rank's handle on a group. A subclass in rendezvous/ or mpi/ connects it.
#pragma once

// Programs have come to rely on Gloo's headers for more of these than this file needs.
#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include "gloo/common/logging.h"
#include "gloo/compat/chrono.h"
#include "gloo/compat/connect.h"
#include "gloo/transport/device.h"
#include "gloo/types.h"

namespace gloo {

/// Once it is connected, any thread may use it.
class Context {
 public:
  Context(int own_rank, int group_size, int bcube_base = 2)
      : rank(own_rank), size(group_size), base(bcube_base) {
    GLOO_ENFORCE(rank >= 0 && rank < size, "There is no rank ", rank, " in a group of ", size, ".");
  }
  virtual ~Context() = default;

  const int rank;
  const int size;

  /// A hint that changes nothing.
  int base;

  std::shared_ptr<transport::Device>& getDevice() {
    connected();
    return device_;
  }

  std::unique_ptr<transport::Pair>& getPair(int peer) { return connected().getPair(peer); }

  std::unique_ptr<transport::UnboundBuffer> createUnboundBuffer(void* ptr, std::size_t bytes) {
    return connected().createUnboundBuffer(ptr, bytes);
  }

  std::unique_ptr<transport::RemoteKey> deserializeRemoteKey(const std::string& /*serialized*/) {
    compat::refuse_remote_access();
  }

  /// The first of `count` slots that it has not given out before.
  int nextSlot(int count = 1) {
    GLOO_ENFORCE_GT(count, 0, "At least one slot must be taken.");
    return slot_.fetch_add(count);
  }

  /// Leaves the group. Whatever is pending here, or comes later, throws IoException.
  void closeConnections() {
    if (transportContext_) transportContext_->close();
  }

  /// For connecting, for waits, and for options and algorithms that are made from now on.
  void setTimeout(std::chrono::milliseconds timeout) {
    GLOO_ENFORCE_GE(timeout.count(), 0, "A timeout must not be negative.");
    timeout_ = timeout;
    if (transportContext_) transportContext_->setTimeout(timeout);
  }

  std::chrono::milliseconds getTimeout() const { return timeout_; }

  // The next two functions are additions to Gloo's API.

  bool is_connected() const { return transportContext_ != nullptr; }

  transport::Context& connected() const {
    GLOO_ENFORCE(is_connected(), "The context is not connected. Call connectFullMesh first.");
    return *transportContext_;
  }

 protected:
  void connect(const std::shared_ptr<transport::Device>& device,
               compat::BootstrapCallbacks callbacks) {
    transportContext_ = compat::connect(rank, size, timeout_, device, std::move(callbacks));
    device_ = device;
  }

  std::shared_ptr<transport::Device> device_;
  std::shared_ptr<transport::Context> transportContext_;
  std::atomic<int> slot_{0};
  std::chrono::milliseconds timeout_{30000};
};

}  // namespace gloo
