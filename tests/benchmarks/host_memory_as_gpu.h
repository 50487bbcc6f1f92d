// A GPU runtime for the harness's tests. Its memory is the host's, and its one stream runs the
// queued work only when the host waits for it.
#pragma once

#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "gloo_rocm/tools.h"

namespace gloo_rocm::bench {

class HostMemoryAsGpu final : public tools::GpuRuntime {
 public:
  using Stream = std::vector<std::function<void()>>;

  /// What has happened, a letter each: `m` a copy, `w` a wait for the stream, `c` a capture, `r` a
  /// replay, and `d` the destruction of a graph. A test adds letters of its own.
  mutable std::string events;

  tools::GpuBuild build() const override { std::abort(); }
  int device_count() const override { return 1; }
  std::string describe(int /*device*/) const override { return "fake"; }
  void require_kernels(int /*device*/) const override {}

  std::shared_ptr<void> allocate(int /*device*/, std::size_t bytes) const override {
    return {std::calloc(bytes, 1), std::free};
  }

  void copy(int /*device*/, void* to, const void* from, std::size_t bytes) const override {
    events += 'm';
    std::memcpy(to, from, bytes);
  }

  std::shared_ptr<void> make_stream(int /*device*/) const override {
    return std::make_shared<Stream>();
  }

  void synchronize(int /*device*/, void* stream) const override {
    events += 'w';
    for (const auto& work : std::exchange(*static_cast<Stream*>(stream), {})) work();
  }

  std::optional<std::uint64_t> capture_of(void* /*stream*/) const override { std::abort(); }
  int current_device() const override { std::abort(); }
  std::string architecture(int /*device*/) const override { std::abort(); }
  bool can_reach(const void* /*address*/) const override { std::abort(); }
  void order_after(int /*device*/, void* /*later*/, void* /*earlier*/) const override {
    std::abort();
  }
  void enqueue_copy(int /*device*/, void* /*to*/, const void* /*from*/, std::size_t /*bytes*/,
                    void* /*stream*/) const override {
    std::abort();
  }

  std::function<void()> capture(int /*device*/, void* stream,
                                const std::function<void()>& body) const override {
    events += 'c';
    auto* queued = static_cast<Stream*>(stream);
    Stream earlier = std::exchange(*queued, {});
    body();
    const std::shared_ptr<Stream> graph(new Stream(std::exchange(*queued, std::move(earlier))),
                                        [this](const Stream* each) {
                                          events += 'd';
                                          delete each;
                                        });
    return [this, queued, graph] {
      events += 'r';
      queued->insert(queued->end(), graph->begin(), graph->end());
    };
  }
};

}  // namespace gloo_rocm::bench
