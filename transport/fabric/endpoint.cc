#include "transport/fabric/endpoint.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>

#include "gloo_rocm/error.h"
#include "support/text.h"
#include "transport/fabric/library.h"

namespace gloo_rocm {
namespace {

// `open` takes the place for the new object, and returns libfabric's status.
template <class Handle, class Open>
void open_handle(Handle& handle, std::string_view action, Open open) {
  typename Handle::pointer object = nullptr;
  check_fabric(open(&object), action);
  handle.reset(object);
}

int error_of(ssize_t status) {
  return static_cast<int>(-status);
}

}  // namespace

FabricEndpoint::FabricEndpoint(const Card& card) : info_(card.info) {
  const KeptSignalHandlers handlers;
  open_handle(fabric_, "open the fabric",
              [&](auto to) { return libfabric().fabric(info_->fabric_attr, to, nullptr); });
  open_handle(domain_, "open the card",
              [&](auto to) { return fi_domain(fabric_.get(), info_.get(), to, nullptr); });
  fi_av_attr table{};
  table.type = FI_AV_TABLE;
  open_handle(peers_, "make an address vector",
              [&](auto to) { return fi_av_open(domain_.get(), &table, to, nullptr); });
  open_queue(card.can_wake);
  open_handle(endpoint_, "make an endpoint",
              [&](auto to) { return fi_endpoint(domain_.get(), info_.get(), to, nullptr); });
  check_fabric(fi_ep_bind(endpoint_.get(), &peers_->fid, 0), "bind an address vector");
  check_fabric(fi_ep_bind(endpoint_.get(), &queue_->fid, FI_SEND | FI_RECV), "bind a queue");
  // EFA aborts the process over an error that belongs to no transfer, unless it has this queue.
  if (card.provider == "efa") {
    fi_eq_attr attributes{};
    open_handle(events_, "make an event queue",
                [&](auto to) { return fi_eq_open(fabric_.get(), &attributes, to, nullptr); });
    check_fabric(fi_ep_bind(endpoint_.get(), &events_->fid, 0), "bind an event queue");
  }
  check_fabric(fi_enable(endpoint_.get()), "enable an endpoint");

  std::array<char, 256> name{};
  std::size_t length = name.size();
  check_fabric(fi_getname(&endpoint_->fid, name.data(), &length), "read an endpoint's address");
  address_.assign(name.data(), length);
}

// Closing makes progress, which uses the registrations of posted receives. But registrations that
// are bound to the endpoint keep it from closing.
FabricEndpoint::~FabricEndpoint() {
  if (!binds_registrations()) endpoint_.reset();
}

// A provider that refuses a descriptor is polled instead.
void FabricEndpoint::open_queue(bool can_wake) {
  fi_cq_attr attributes{};
  attributes.format = FI_CQ_FORMAT_MSG;
  attributes.wait_obj = FI_WAIT_FD;
  open_handle(queue_, "make a completion queue", [&](auto to) {
    if (can_wake && fi_cq_open(domain_.get(), &attributes, to, nullptr) == 0) return 0;
    attributes.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(domain_.get(), &attributes, to, nullptr);
  });
  if (attributes.wait_obj != FI_WAIT_FD || fi_control(&queue_->fid, FI_GETWAIT, &descriptor_) != 0)
    descriptor_ = -1;
}

// A peer stays in the vector, since its connection may serve later communicators.
fi_addr_t FabricEndpoint::add_peer(const std::string& address) {
  if (const auto known = by_address_.find(address); known != by_address_.end())
    return known->second;
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  if (address.size() != address_.size() ||
      fi_av_insert(peers_.get(), address.data(), 1, &peer, 0, nullptr) != 1)
    throw Error("cannot use the peer's address, which may be of another family");
  return by_address_[address] = peer;
}

void* FabricEndpoint::register_memory(std::span<std::byte> memory) {
  Handle<fid_mr> region;
  const std::string action = concat("register ", memory.size() >> 10, " KiB of memory");
  open_handle(region, action, [&](auto to) {
    return fi_mr_reg(domain_.get(), memory.data(), memory.size(), FI_SEND | FI_RECV, 0, ++last_key_,
                     0, to, nullptr);
  });
  if (binds_registrations()) {
    check_fabric(fi_mr_bind(region.get(), &endpoint_->fid, 0), action);
    check_fabric(fi_mr_enable(region.get()), action);
  }
  return fi_mr_desc((registrations_[memory.data()] = std::move(region)).get());
}

int FabricEndpoint::send(FabricOperation& operation, fi_addr_t peer) {
  return error_of(fi_tsend(endpoint_.get(), operation.memory.data(), operation.memory.size(),
                           operation.registration, peer, operation.tag, &operation.context));
}

int FabricEndpoint::receive(FabricOperation& operation) {
  return error_of(fi_trecv(endpoint_.get(), operation.memory.data(), operation.memory.size(),
                           operation.registration, FI_ADDR_UNSPEC, operation.tag, /*ignore=*/0,
                           &operation.context));
}

int FabricEndpoint::inject(std::span<const std::byte> bytes, std::uint64_t tag, fi_addr_t peer) {
  return error_of(fi_tinject(endpoint_.get(), bytes.data(), bytes.size(), peer, tag));
}

void FabricEndpoint::cancel(FabricOperation& operation) {
  fi_cancel(&endpoint_->fid, &operation.context);
}

std::span<const FabricCompletion> FabricEndpoint::poll() {
  std::array<fi_cq_msg_entry, kMostCompletions> entries;
  const ssize_t count = fi_cq_read(queue_.get(), entries.data(), entries.size());
  if (count == -FI_EAGAIN) return {};
  if (count == -FI_EAVAIL) {
    fi_cq_err_entry failure{};
    // An injected send fails without a context.
    if (fi_cq_readerr(queue_.get(), &failure, 0) != 1 || failure.op_context == nullptr) return {};
    completions_[0] = {static_cast<FabricOperation*>(failure.op_context), 0,
                       failure.err != 0 ? std::abs(failure.err) : FI_EOTHER};
    return std::span(completions_).first(1);
  }
  check_fabric(static_cast<int>(count), "read the completion queue");
  for (ssize_t i = 0; i < count; ++i)
    completions_[i] = {static_cast<FabricOperation*>(entries[i].op_context), entries[i].len, 0};
  return std::span(completions_).first(count);
}

bool FabricEndpoint::prepare_to_sleep() {
  fid* queue = &queue_->fid;
  return descriptor_ < 0 || fi_trywait(fabric_.get(), &queue, 1) != -FI_EAGAIN;
}

}  // namespace gloo_rocm
