// The functions that allocate and register memory.

#include <cstdlib>
#include <memory>

#include "rccl/errors.h"
#include "rccl/gpu.h"
#include "rccl/rank.h"

namespace gloo_rocm::rccl {
namespace {

// By address. It is never destroyed, because the GPU's runtime may end first.
Table<std::shared_ptr<void>>& allocations() {
  static auto& all = *new Table<std::shared_ptr<void>>;
  return all;
}

std::shared_ptr<void> allocate(std::size_t bytes) {
  if (const std::optional<int> gpu = current_gpu()) return gpus()->allocate(*gpu, bytes);
  constexpr std::size_t kPage = 4096;
  void* memory = nullptr;
  if (::posix_memalign(&memory, kPage, bytes) != 0)
    throw Error(concat("cannot allocate ", bytes, " bytes of host memory"));
  return {memory, std::free};
}

// Data moves through the library's own buffers, so there is nothing to map or to pin.
template <class Handle>
void add_registration(ncclComm_t comm, void* buffer, std::size_t bytes, Handle* handle) {
  Handle& result = required(handle, "the place for the handle");
  const std::shared_ptr<Rank> rank = rank_of(comm);
  if (buffer == nullptr && bytes > 0) throw InvalidArgument("the buffer is null");
  result = static_cast<Handle>(make_handle<void*>());
  rank->registrations.add(number_of(result), buffer);
}

[[noreturn]] void refuse_handle() {
  throw InvalidArgument("the handle is of no memory that is registered with this communicator");
}

void remove_registration(ncclComm_t comm, const void* handle) {
  if (!rank_of(comm)->registrations.remove(number_of(handle)) && handle != nullptr) refuse_handle();
}

}  // namespace
}  // namespace gloo_rocm::rccl

using namespace gloo_rocm;        // NOLINT(google-build-using-namespace)
using namespace gloo_rocm::rccl;  // NOLINT(google-build-using-namespace)

ncclResult_t ncclMemAlloc(void** ptr, size_t size) {
  return guard(__func__, [&] {
    void*& result = required(ptr, "the place for the address") = nullptr;
    if (size == 0) return;
    const std::shared_ptr<void> memory = allocate(size);
    allocations().add(number_of(memory.get()), memory);
    result = memory.get();
  });
}

ncclResult_t ncclMemFree(void* ptr) {
  return guard(__func__, [&] {
    if (ptr != nullptr && !allocations().remove(number_of(ptr)))
      throw InvalidArgument("the address is not from ncclMemAlloc, or has been freed already");
  });
}

ncclResult_t ncclCommRegister(ncclComm_t comm, void* buff, size_t size, void** handle) {
  return guard(__func__, [&] { add_registration(comm, buff, size, handle); });
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void* handle) {
  return guard(__func__, [&] { remove_registration(comm, handle); });
}

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* buff, size_t size, ncclWindow_t* win,
                                    int /*flags*/) {
  return guard(__func__, [&] { add_registration(comm, buff, size, win); });
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t win) {
  return guard(__func__, [&] { remove_registration(comm, win); });
}

ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t win, void** ptr) {
  return guard(__func__, [&] {
    const std::optional<void*> buffer = rank_of(comm)->registrations.find(number_of(win));
    if (!buffer) refuse_handle();
    required(ptr, "the place for the address") = *buffer;
  });
}
