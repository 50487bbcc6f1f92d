// Implements core/queue_device.h.
#pragma once

#include <memory>

#include "gloo_rocm/core/queue_device.h"
#include "gloo_rocm/hip/kernel_loader.h"
#include "gloo_rocm/hip/ring_pool.h"
#include "gloo_rocm/hip/window.h"

namespace gloo_rocm {

/// `kernels` must outlive the result, and the pools its background thread too.
std::unique_ptr<QueueDevice> make_hip_queue(int device, KernelLoader& kernels, WindowPool& pool,
                                            RingPool& rings);

}  // namespace gloo_rocm
