// Where the suite's buffers are. Each test program links one definition of these functions:
// host_platform.cc, or gpu_platform.cc with the fake runtime or a real one.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "rccl/include/rccl/rccl.h"

namespace gloo_rocm::platform {

using Stream = gloo_rocm_stream_t;

/// Sets the environment, before any runtime or thread has started.
void configure_process();

/// The names of the machines on which tests can run. Most tests use only the first.
std::vector<std::string> machines();

/// Returns why the machine cannot be used, or nothing.
std::string set_up(const std::string& machine);

/// On the fake runtime, fails the test over a leak.
void tear_down();

/// Whether the machine's 8-bit floats have the FNUZ formats.
bool has_fnuz();

/// The GPU that a rank uses, or -1 if the buffers are on the host.
int gpu_of(int rank);
void use_gpu(int gpu);

// The rest is for the thread's current GPU. On the host, a stream is null and nothing is queued.

std::shared_ptr<std::byte> allocate(std::size_t bytes);
std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes);
std::shared_ptr<void> make_stream();
void enqueue_copy(void* to, const void* from, std::size_t bytes, Stream stream);
void synchronize(Stream stream);

// Only gpu_platform.cc defines these.

bool is_busy(Stream stream);
void order_after(Stream later, Stream earlier);

/// Returns a function that queues a replay on `stream`.
std::function<void()> capture(Stream stream, const std::function<void()>& body);

}  // namespace gloo_rocm::platform
