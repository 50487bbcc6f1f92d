#include "transport/fabric/transfers.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "gloo_rocm/error.h"
#include "support/deadline.h"
#include "support/descriptor.h"
#include "support/host.h"
#include "support/log.h"
#include "transport/fabric/library.h"

namespace gloo_rocm {
namespace {

using Role = FabricTransfer::Role;

constexpr auto& kSizeClasses = FabricBuffers::kClasses;

constexpr std::chrono::milliseconds kLongestClose{500};
constexpr std::chrono::milliseconds kSilenceBeforeClose{20};
constexpr std::chrono::microseconds kBetweenPollsAtClose{100};

}  // namespace

FabricTransfers::FabricTransfers(const Card& card, Observer& observer)
    : observer_(observer),
      provider_(card.provider),
      is_rdma_(card.is_rdma),
      is_old_tcp_(provider_ == "tcp;ofi_rxm" && libfabric().version() < FI_VERSION(1, 18)),
      endpoint_(card),
      registration_(endpoint_.register_memory(buffers_.memory())),
      last_tag_(static_cast<std::uint32_t>(random_number())) {
  for (std::size_t index = 0; index < kSizeClasses.size(); ++index) {
    for (int left = kSizeClasses[index].in_flight; left > 0; --left) post_receive(index);
  }
}

int FabricTransfers::try_to_post(const Unposted& work) {
  FabricTransfer* transfer = work.transfer;
  if (transfer == nullptr) {
    return endpoint_.inject(std::as_bytes(std::span(&work.header, 1)),
                            FabricBuffers::class_for(sizeof work.header), work.route.peer);
  }
  const bool is_send = transfer->role == Role::send || transfer->role == Role::send_in_place;
  return is_send ? endpoint_.send(*transfer, work.route.peer) : endpoint_.receive(*transfer);
}

// An error is found again in the retry, so that only poll() calls the observer.
void FabricTransfers::post(const Unposted& work) {
  if (work.transfer != nullptr) work.transfer->key = work.route.key;
  if (try_to_post(work) != 0) backlog_.push_back(work);
}

bool FabricTransfers::retry_backlog() {
  bool has_posted = false;
  for (const Unposted& work : std::exchange(backlog_, {})) {
    const int error = try_to_post(work);
    has_posted |= error != FI_EAGAIN;
    if (error == FI_EAGAIN) {
      backlog_.push_back(work);
    } else if (error != 0 && work.transfer == nullptr) {
      observer_.on_end(work.route.key, Role::idle, 0, error);
    } else if (error != 0) {
      if (work.transfer->role == Role::receive) check_fabric(-error, "post a receive");
      on_completion({work.transfer, 0, error});
    }
  }
  return has_posted;
}

// There is always a buffer: the one whose receive has just ended is free or held.
void FabricTransfers::post_receive(std::size_t size_class) {
  FabricTransfer* buffer = buffers_.take(size_class);
  buffer->role = Role::receive;
  buffer->registration = registration_;
  buffer->tag = size_class;
  post({buffer});
}

bool FabricTransfers::poll() {
  const std::span<const FabricCompletion> completions = endpoint_.poll();
  for (const FabricCompletion& completion : completions) on_completion(completion);
  const bool has_posted = !backlog_.empty() && retry_backlog();
  return has_posted || !completions.empty();
}

// When a connection breaks, some providers report failures of their own operations, too.
void FabricTransfers::on_completion(const FabricCompletion& completion) {
  if (!buffers_.owns(completion.operation) && !in_place_.contains(completion.operation)) return;
  auto& transfer = static_cast<FabricTransfer&>(*completion.operation);
  const Role role = transfer.role;
  if (role == Role::idle) return;
  if (role == Role::receive) return on_received(transfer, completion.received);
  const std::uint64_t key = transfer.key;
  recycle(transfer);
  observer_.on_end(key, role, completion.received, completion.error);
}

// A receive that has failed belongs to no known link. Unless its peer is gone or has seen the
// failure too, the call that waits for it times out.
void FabricTransfers::on_received(FabricTransfer& buffer, std::size_t bytes) {
  Fragment* fragment = nullptr;
  if (bytes >= sizeof(FabricHeader) && bytes <= buffer.memory.size()) {
    buffer.memory = buffer.memory.first(bytes);
    FabricHeader header{};
    std::memcpy(&header, buffer.memory.data(), sizeof header);
    fragment = observer_.on_message(header, buffer.payload());
  }
  buffer.role = Role::idle;
  fragment != nullptr ? buffers_.hold(buffer, *fragment) : buffers_.give_back(buffer);
  post_receive(buffer.size_class);
}

void FabricTransfers::recycle(FabricTransfer& transfer) noexcept {
  if (transfer.role != Role::send) {
    in_place_.erase(&transfer);
    return;
  }
  --sending_[transfer.size_class];
  give_back(transfer);
}

void FabricTransfers::give_back(FabricTransfer& buffer) noexcept {
  buffers_.give_back(buffer);
  if (std::exchange(is_buffer_wanted_, false)) observer_.on_free_buffer();
}

// Sends to a peer that has stopped may hold all buffers of a class, so any class will do. The
// larger classes are tried upwards, and then the smaller ones downwards.
FabricTransfer* FabricTransfers::take_buffer(std::size_t payload_bytes) {
  const std::size_t bytes = sizeof(FabricHeader) + payload_bytes;
  // That provider has a handshake for all but the smallest class, which costs more than two sends.
  const bool is_split = is_old_tcp_ && bytes <= 3 * kSizeClasses.front().bytes;
  const std::size_t best = is_split ? 0 : FabricBuffers::class_for(bytes);
  for (std::size_t step = 0; step < kSizeClasses.size(); ++step) {
    const std::size_t index =
        best + step < kSizeClasses.size() ? best + step : kSizeClasses.size() - 1 - step;
    if (sending_[index] == kSizeClasses[index].in_flight) continue;
    FabricTransfer* buffer = buffers_.take(index);
    if (buffer == nullptr) continue;
    ++sending_[index];
    buffer->memory = buffer->memory.first(std::min(bytes, buffer->memory.size()));
    return buffer;
  }
  is_buffer_wanted_ = true;
  return nullptr;
}

void FabricTransfers::send_buffer(FabricTransfer& buffer, Route route) {
  buffer.role = Role::send;
  buffer.registration = registration_;
  buffer.tag = FabricBuffers::class_for(buffer.memory.size());
  post({&buffer, {}, route});
}

void FabricTransfers::send_header(const FabricHeader& header, Route route) {
  post({nullptr, header, route});
}

void FabricTransfers::forget_freed_rings() noexcept {
  std::erase_if(rings_, [this](const auto& entry) {
    if (!entry.second.ring.expired()) return false;
    endpoint_.deregister_memory(entry.first);
    return true;
  });
}

bool FabricTransfers::try_to_register(const StagingRing& ring) {
  const auto known = rings_.find(ring.data);
  if (known != rings_.end() && !known->second.ring.expired()) return known->second.is_usable;
  forget_freed_rings();
  RegisteredRing& entry = rings_[ring.data] = {ring.weak_from_this()};
  try {
    entry.registration = endpoint_.register_memory({ring.data, ring.bytes});
    entry.is_usable = true;
    log(LogLevel::debug, "libfabric uses ", ring.bytes >> 10, " KiB of a GPU's rings in place");
  } catch (const Error& error) {
    log(LogLevel::info, "a GPU's data takes another copy on its way to libfabric: ", error.what(),
        " (", describe_limit("ulimit -l", RLIMIT_MEMLOCK, 1024), ")");
  }
  return entry.is_usable;
}

void FabricTransfers::add_in_place(Role role, const StagingRing& ring, std::span<std::byte> memory,
                                   std::uint64_t tag, Route route) {
  auto made = std::make_unique<FabricTransfer>();
  FabricTransfer& transfer = *made;
  in_place_.emplace(&transfer, std::move(made));
  transfer.role = role;
  transfer.memory = memory;
  transfer.registration = rings_.at(ring.data).registration;
  transfer.tag = tag;
  transfer.ring = ring.shared_from_this();
  post({&transfer, {}, route});
}

void FabricTransfers::send_in_place(const StagingRing& ring, std::span<const std::byte> memory,
                                    std::uint64_t tag, Route route) {
  add_in_place(Role::send_in_place, ring, {const_cast<std::byte*>(memory.data()), memory.size()},
               tag, route);
}

// The top bit tells these tags from the size classes.
std::uint32_t FabricTransfers::receive_in_place(const StagingRing& ring,
                                                std::span<std::byte> memory, std::uint64_t key) {
  const std::uint32_t tag = 1U << 31 | ++last_tag_;
  add_in_place(Role::receive_in_place, ring, memory, tag, {key});
  return tag;
}

// Two providers crash if they are closed at the wrong moment. Over verbs, that is when a message
// has arrived since the last poll. Over TCP before 1.18, it is while a large message is arriving.
bool FabricTransfers::prepare_to_close() noexcept try {
  // Closing a TCP socket that has unread data would discard what it has yet to transmit.
  if (provider_ == "verbs;ofi_rxm" || !is_rdma_) await_silence();
  return !is_old_tcp_ || end_receives();
} catch (const std::exception&) {
  return false;
}

// The links' sockets are closed, and a peer stops sending as soon as it sees that.
void FabricTransfers::await_silence() {
  const Deadline end = Deadline::after(kLongestClose);
  for (Deadline silent = Deadline::after(kSilenceBeforeClose); !end.has_passed();) {
    sleep_for(kBetweenPollsAtClose, end);
    const bool is_due = silent.has_passed();
    // The provider may have taken a message of its own without reporting a completion.
    if (poll() || !endpoint_.prepare_to_sleep()) {
      silent = Deadline::after(kSilenceBeforeClose);
    } else if (is_due) {
      return;
    }
  }
}

// False if a receive that has begun does not end.
bool FabricTransfers::end_receives() {
  std::set<FabricOperation*> receives;
  for (FabricTransfer& buffer : buffers_.all()) {
    if (buffer.role == Role::receive) receives.insert(&buffer);
  }
  for (const auto& [operation, transfer] : in_place_) {
    if (transfer->role == Role::receive_in_place) receives.insert(transfer.get());
  }
  for (const Unposted& work : backlog_) receives.erase(work.transfer);
  for (FabricOperation* operation : receives) endpoint_.cancel(*operation);
  for (const Deadline end = Deadline::after(kLongestClose); !receives.empty();) {
    const std::span<const FabricCompletion> completions = endpoint_.poll();
    for (const FabricCompletion& completion : completions) receives.erase(completion.operation);
    if (!completions.empty()) continue;
    if (end.has_passed()) return false;
    sleep_for(kBetweenPollsAtClose, end);
  }
  return true;
}

void FabricTransfers::cancel(std::uint64_t key) noexcept {
  std::erase_if(backlog_, [&](const Unposted& work) {
    if (work.route.key == key && work.transfer != nullptr) recycle(*work.transfer);
    return work.route.key == key;
  });
  for (const auto& [operation, transfer] : in_place_) {
    if (transfer->key == key && transfer->role == Role::receive_in_place)
      endpoint_.cancel(*transfer);
  }
  forget_freed_rings();
}

}  // namespace gloo_rocm
