// The sends and receives that are in flight on one endpoint. It keeps receives posted, and retries
// what the provider has refused. It knows a link only by its key.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "transport/fabric/buffers.h"

namespace gloo_rocm {

/// For one thread at a time.
class FabricTransfers {
 public:
  class Observer {
   public:
    /// Returns the fragment that takes the buffer, or null.
    virtual Fragment* on_message(const FabricHeader& header,
                                 std::span<const std::byte> payload) = 0;

    /// Any transfer but a buffer's receive has ended. `error` is as in FabricCompletion.
    virtual void on_end(std::uint64_t key, FabricTransfer::Role role, std::size_t received,
                        int error) = 0;

    /// take_buffer() has returned null, and may now succeed.
    virtual void on_free_buffer() = 0;

   protected:
    ~Observer() = default;
  };

  /// The link of a send, and where its peer is.
  struct Route {
    std::uint64_t key = 0;
    fi_addr_t peer = FI_ADDR_UNSPEC;
  };

  /// Throws Error.
  FabricTransfers(const Card& card, Observer& observer);

  FabricEndpoint& endpoint() { return endpoint_; }
  bool is_rdma() const { return is_rdma_; }

  /// Makes progress, and returns whether anything has completed. Throws Error.
  bool poll();

  /// Whether poll() has something to retry, for which no event will come.
  bool has_backlog() const { return !backlog_.empty(); }

  /// A buffer for a header and as much of the `payload_bytes` as fits, or null if none is free.
  FabricTransfer* take_buffer(std::size_t payload_bytes);
  void send_buffer(FabricTransfer& buffer, Route route);
  void send_header(const FabricHeader& header, Route route);

  /// For a buffer that on_message() has given to a fragment.
  bool try_to_lend(FabricTransfer& buffer) { return buffers_.try_to_lend(buffer); }
  void give_back(FabricTransfer& buffer) noexcept;

  /// False if the card cannot use the ring, which the next two functions need.
  bool try_to_register(const StagingRing& ring);
  void send_in_place(const StagingRing& ring, std::span<const std::byte> memory, std::uint64_t tag,
                     Route route);

  /// Returns the tag for the send.
  std::uint32_t receive_in_place(const StagingRing& ring, std::span<std::byte> memory,
                                 std::uint64_t key);

  /// Call it before the destructor. If it returns false, the object must never be destroyed.
  bool prepare_to_close() noexcept;

  /// Cancels what can be cancelled of a link's transfers.
  void cancel(std::uint64_t key) noexcept;

 private:
  // Without a transfer, it is a header that travels alone.
  struct Unposted {
    FabricTransfer* transfer = nullptr;
    FabricHeader header{};
    Route route{};
  };

  struct RegisteredRing {
    std::weak_ptr<const StagingRing> ring;
    bool is_usable = false;
    void* registration = nullptr;
  };

  int try_to_post(const Unposted& work);
  void post(const Unposted& work);
  bool retry_backlog();
  void post_receive(std::size_t size_class);
  void add_in_place(FabricTransfer::Role role, const StagingRing& ring, std::span<std::byte> memory,
                    std::uint64_t tag, Route route);
  void on_completion(const FabricCompletion& completion);
  void on_received(FabricTransfer& buffer, std::size_t bytes);
  void recycle(FabricTransfer& transfer) noexcept;
  void forget_freed_rings() noexcept;
  void await_silence();
  bool end_receives();

  Observer& observer_;
  const std::string provider_;
  const bool is_rdma_;
  const bool is_old_tcp_;  // libfabric 1.18 has replaced the provider tcp.

  // The card may use this memory until the endpoint has been destroyed.
  FabricBuffers buffers_;
  std::map<const FabricOperation*, std::unique_ptr<FabricTransfer>> in_place_;

  FabricEndpoint endpoint_;
  void* const registration_;
  std::map<std::byte*, RegisteredRing> rings_;
  std::vector<Unposted> backlog_;
  std::array<int, FabricBuffers::kClasses.size()> sending_{};
  bool is_buffer_wanted_ = false;
  std::uint32_t last_tag_;
};

}  // namespace gloo_rocm
