// A reliable, connectionless endpoint on one card, with the objects that it needs. It is the only
// code that moves data through libfabric.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "transport/fabric/cards.h"

namespace gloo_rocm {

/// A tagged send or receive. It must stay where it is until it has completed, or until the endpoint
/// has been destroyed.
struct FabricOperation {
  fi_context2 context{};  ///< The provider's. It must be first.
  std::span<std::byte> memory;
  void* registration = nullptr;
  std::uint64_t tag = 0;
};

struct FabricCompletion {
  FabricOperation* operation;
  std::size_t received;
  int error;  ///< 0, or a code for describe_fabric_error().
};

/// For one thread at a time. Nothing blocks but the constructor and the registrations.
class FabricEndpoint {
 public:
  /// These three throw Error.
  explicit FabricEndpoint(const Card& card);
  fi_addr_t add_peer(const std::string& address);
  void* register_memory(std::span<std::byte> memory);

  FabricEndpoint(const FabricEndpoint&) = delete;
  FabricEndpoint& operator=(const FabricEndpoint&) = delete;
  ~FabricEndpoint();

  void deregister_memory(std::byte* start) { registrations_.erase(start); }
  const std::string& address() const { return address_; }

  /// These return 0, FI_EAGAIN if they must be tried again after progress, or another error.
  int send(FabricOperation& operation, fi_addr_t peer);
  int receive(FabricOperation& operation);

  /// A send that copies its few bytes, and has no completion.
  int inject(std::span<const std::byte> bytes, std::uint64_t tag, fi_addr_t peer);

  /// A receive that has begun goes on. Either way, it completes.
  void cancel(FabricOperation& operation);

  /// Makes progress, and returns the completions, which last until the next call. Throws Error.
  std::span<const FabricCompletion> poll();

  /// It turns readable when poll() has work, or is -1 if the provider has no such descriptor.
  int descriptor() const { return descriptor_; }

  /// Call it before each sleep. If it returns false, poll() has work already.
  bool prepare_to_sleep();

 private:
  struct Close {
    template <class Object>
    void operator()(Object* object) const {
      fi_close(&object->fid);
    }
  };
  template <class Object>
  using Handle = std::unique_ptr<Object, Close>;

  static constexpr std::size_t kMostCompletions = 16;

  void open_queue(bool can_wake);
  bool binds_registrations() const { return (info_->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0; }

  const std::shared_ptr<fi_info> info_;
  Handle<fid_fabric> fabric_;
  Handle<fid_domain> domain_;
  Handle<fid_av> peers_;
  Handle<fid_cq> queue_;
  Handle<fid_eq> events_;
  Handle<fid_ep> endpoint_;
  std::map<std::byte*, Handle<fid_mr>> registrations_;
  std::uint64_t last_key_ = 0;

  std::string address_;
  std::map<std::string, fi_addr_t> by_address_;
  int descriptor_ = -1;
  std::array<FabricCompletion, kMostCompletions> completions_{};
};

}  // namespace gloo_rocm
