#include "gloo_rocm/p2p/stagers.h"

#include <algorithm>

#include "gloo_rocm/core/workspace.h"

namespace gloo_rocm {
namespace {

class HostStager : public ChunkStager {
 public:
  explicit HostStager(Extent memory) : rest_(memory) {}

  bool is_on_device() const override { return false; }
  bool is_ready() override { return true; }
  Extent chunk() const override { return own_chunk(); }

  bool next() override {
    const std::size_t bytes = own_chunk().bytes;
    rest_ = {rest_.data + bytes, rest_.bytes - bytes};
    return rest_.bytes > 0;
  }

 protected:
  Extent own_chunk() const { return {rest_.data, std::min(rest_.bytes, Links::kLongestPeeked)}; }

 private:
  Extent rest_;
};

class DeviceStager final : public HostStager {
 public:
  explicit DeviceStager(const P2pCall& call)
      : HostStager(call.extent),
        workspace_(call.device->lease_small_pinned(small_pinned_round_bytes(1))),
        is_send_(call.is_send) {
    if (is_send_) start_copy();
  }
  DeviceStager(const DeviceStager&) = delete;
  DeviceStager& operator=(const DeviceStager&) = delete;
  ~DeviceStager() override {
    if (is_copying_) workspace_->abandon();
  }

  bool is_on_device() const override { return true; }
  bool is_ready() override { return !(is_copying_ = is_copying_ && !workspace_->is_finished()); }
  Extent chunk() const override { return {ring()->data, own_chunk().bytes}; }
  const StagingRing* ring() const override { return &workspace_->pinned(); }

  bool next() override {
    if (!is_send_) start_copy();
    const bool has_more = HostStager::next();
    if (is_send_ && has_more) start_copy();
    return has_more;
  }

 private:
  void start_copy() {
    const auto [data, bytes] = own_chunk();
    is_copying_ = true;
    is_send_ ? workspace_->start_download(data, bytes) : workspace_->start_upload(data, bytes);
  }

  std::shared_ptr<DeviceWorkspace> workspace_;
  bool is_send_;
  bool is_copying_ = false;
};

}  // namespace

std::unique_ptr<ChunkStager> make_stager(const P2pCall& call) {
  if (call.queued != nullptr) return call.queued->make_stager();
  if (call.device != nullptr && call.extent.bytes > 0) return std::make_unique<DeviceStager>(call);
  return make_stager(call.extent);
}

std::unique_ptr<ChunkStager> make_stager(Extent host_memory) {
  return std::make_unique<HostStager>(host_memory);
}

}  // namespace gloo_rocm
