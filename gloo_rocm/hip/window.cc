#include "gloo_rocm/hip/window.h"

#include <sys/mman.h>
#include <sys/shm.h>

#include <cerrno>
#include <cstdint>
#include <system_error>
#include <tuple>
#include <utility>

#include "gloo_rocm/hip/devices.h"
#include "gloo_rocm/hip/process.h"

namespace gloo_rocm {
namespace {

// The stamp shows that an ID has led to the right page, and not to one of another IPC namespace.
struct GatesPage {
  NeighbourGates gates;
  Stamp stamp;
};

[[noreturn]] void fail_to(const char* action) {
  throw DeviceError(concat("cannot ", action,
                           " System V shared memory: ", std::generic_category().message(errno)));
}

AttachedPage attach(int id) {
  void* address = ::shmat(id, nullptr, 0);
  if (reinterpret_cast<std::intptr_t>(address) == -1) fail_to("attach");
  ::madvise(address, 1, MADV_DONTFORK);  // A child would keep the window from its end.
  return AttachedPage(address);
}

// Linux lets others attach a page that is marked for removal, so a crash leaves nothing behind.
std::pair<int, AttachedPage> make_page() {
  const int id = ::shmget(IPC_PRIVATE, sizeof(GatesPage), IPC_CREAT | 0600);
  if (id < 0) fail_to("create");
  const auto mark = [](const int* marked) { ::shmctl(*marked, IPC_RMID, nullptr); };
  const std::unique_ptr<const int, decltype(mark)> removal(&id);
  return {id, attach(id)};
}

GatesPage& contents_of(const AttachedPage& gates) {
  return *static_cast<GatesPage*>(gates.get());
}

}  // namespace

void DetachPage::operator()(void* page) const {
  ::shmdt(page);
}

NewWindow make_window(int device, std::size_t bytes) {
  auto [memory, ipc_handle] = export_area(device, bytes);
  auto [users_id, users] = make_page();
  auto [gates_id, gates] = make_page();
  contents_of(gates).stamp = ipc_handle.stamp;
  const WindowOffer offer{ipc_handle, memory.get(), process_stamp(), gates_id, users_id};
  return {{std::move(memory), users_id, allocation_id(offer.address)},
          offer,
          {std::move(users), std::move(gates)}};
}

WindowMapping::WindowMapping(int device, WindowPool& pool, const WindowOffer& offer, bool is_gated)
    : pages_{attach(offer.users), attach(offer.gates)} {
  GatesPage& page = contents_of(pages_.gates);
  if (page.stamp != offer.ipc_handle.stamp)
    throw DeviceError("another rank is in another IPC namespace");
  addresses_.gates = &page.gates;
  if (offer.process == process_stamp()) {
    enable_access(device, offer.ipc_handle);
    addresses_.for_kernels.window = offer.address;
  } else {
    area_ = pool.map(device, offer.ipc_handle);
    addresses_.for_kernels.window = area_.get();
  }
  if (!is_gated) return;
  check(hipHostRegister(&page, sizeof page, hipHostRegisterMapped), "pin shared memory");
  registration_.reset(&page);
  void* address = nullptr;
  check(hipHostGetDevicePointer(&address, &page, 0), "pin shared memory");
  addresses_.for_kernels.gates = static_cast<NeighbourGates*>(address);
}

void WindowMapping::keep_gates() {
  if (registration_.release() != nullptr) std::ignore = pages_.gates.release();
}

std::shared_ptr<std::byte> WindowPool::map(int device, const IpcHandle& ipc_handle) {
  const std::lock_guard lock(mutex_);
  std::erase_if(mappings_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<std::byte>& known = mappings_[ipc_handle.stamp];
  std::shared_ptr<std::byte> area = known.lock();
  if (!area) known = area = open_area(device, ipc_handle);
  return area;
}

void WindowPool::retire(std::list<Window>& windows) {
  const std::lock_guard lock(mutex_);
  in_use_ -= static_cast<int>(windows.size());
  windows_.splice(windows_.end(), windows);
}

std::list<Window> WindowPool::take_unmapped() {
  const std::lock_guard lock(mutex_);
  std::list<Window> unmapped;
  for (auto next = windows_.begin(); next != windows_.end();) {
    const auto window = next++;
    // A reset of the GPU has freed the window already.
    if (allocation_id(window->memory.get()) != window->allocation)
      std::ignore = window->memory.release();
    if (shmid_ds status{}; !window->memory || ::shmctl(window->page, IPC_STAT, &status) != 0)
      unmapped.splice(unmapped.end(), windows_, window);
  }
  return unmapped;
}

}  // namespace gloo_rocm
