// A rank's window, and its neighbours' use of it.
//
// Freeing GPU memory that another process has mapped is undefined, and after a failure a
// neighbour's kernel may still be writing to the window. So each window comes with a page of System
// V shared memory, which every user keeps attached for as long as its kernels may reach the window.
// Linux removes the page when the last user has detached it or died. Only then is the window freed.
#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "gloo_rocm/core/queue_device.h"
#include "gloo_rocm/hip/peer_memory.h"

namespace gloo_rocm {

struct Window {
  DeviceMemory memory;
  int page = -1;
  std::optional<std::uint64_t> allocation;  ///< Its ID, which tells whether the GPU has been reset.
};

struct DetachPage {
  void operator()(void* page) const;
};
using AttachedPage = std::unique_ptr<void, DetachPage>;

struct WindowPages {
  AttachedPage users;
  AttachedPage gates;
};

struct NewWindow {
  Window window;
  WindowOffer offer;
  WindowPages pages;
};

/// `device` must be the thread's current GPU, here and for WindowMapping.
NewWindow make_window(int device, std::size_t bytes);

/// What a process holds of windows on one GPU, beyond its communicators. Thread-safe.
class WindowPool {
 public:
  /// Ranks that are threads share the mapping, since a process may not open a handle twice.
  std::shared_ptr<std::byte> map(int device, const IpcHandle& ipc_handle);

  void note_new_window() { ++in_use_; }
  int count_in_use() const { return in_use_; }

  /// Takes the windows of a communicator that is being destroyed.
  void retire(std::list<Window>& windows);

  /// The retired windows that no rank can reach any more.
  std::list<Window> take_unmapped();

 private:
  std::atomic<int> in_use_ = 0;
  std::mutex mutex_;
  std::list<Window> windows_;
  std::map<Stamp, std::weak_ptr<std::byte>> mappings_;
};

/// Destroy it only once this rank's kernels have ended.
class WindowMapping {
 public:
  WindowMapping(int device, WindowPool& pool, const WindowOffer& offer, bool is_gated);

  MappedWindow addresses() const { return addresses_; }

  /// If streams can wait at the gates, leaves them in place for good.
  void keep_gates();

 private:
  WindowPages pages_;  // Detached last.
  Owned<void, hipHostUnregister> registration_;
  std::shared_ptr<std::byte> area_;
  MappedWindow addresses_;
};

}  // namespace gloo_rocm
