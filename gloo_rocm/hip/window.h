// A rank's window, and its neighbours' use of it.
//
// Freeing GPU memory that another process has mapped is undefined, and after a failure a
// neighbour's kernel may still be writing to the window. So each window comes with a page of System
// V shared memory, which every user keeps attached for as long as its kernels may reach the window.
// Linux removes the page when the last user has detached it or died. Only then is the window freed.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "gloo_rocm/core/queue_device.h"
#include "gloo_rocm/hip/peer_memory.h"

namespace gloo_rocm {

struct Window {
  DeviceMemory memory;
  int page = -1;
};

struct DetachPage {
  void operator()(NeighbourGates* page) const;
};
using AttachedPage = std::unique_ptr<NeighbourGates, DetachPage>;

struct NewWindow {
  Window window;
  WindowOffer offer;
  AttachedPage page;
};

/// `device` must be the thread's current GPU, here and for WindowMapping.
NewWindow make_window(int device);

/// Destroy it only once this rank's kernels have ended.
class WindowMapping {
 public:
  WindowMapping(int device, const WindowOffer& offer, bool is_gated);

  MappedWindow addresses() const { return addresses_; }

 private:
  AttachedPage page_;  // Detached last.
  Owned<NeighbourGates, hipHostUnregister> registration_;
  MappedArea area_;
  MappedWindow addresses_;
};

/// One GPU's windows whose communicators have been destroyed. Thread-safe.
class RetiredWindows {
 public:
  void add(std::list<Window>& windows);

  /// Those that no rank can reach any more.
  std::list<Window> take_unmapped();
  bool is_empty();

 private:
  std::mutex mutex_;
  std::list<Window> windows_;
};

}  // namespace gloo_rocm
