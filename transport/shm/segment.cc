#include "transport/shm/segment.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "support/text.h"

namespace gloo_rocm {
namespace {

// Pages that are never touched, such as the queues to other hosts' ranks, cost nothing.
std::size_t bytes_of_queues(int group_size) {
  return group_size * sizeof(CellQueue);
}

}  // namespace

Descriptor Segment::create(int group_size, std::size_t arena_bytes) {
  const std::size_t size = arena_bytes + bytes_of_queues(group_size);
  // Growing a file past this limit would kill the process with SIGXFSZ.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
    throw Error(concat("cannot create ", size, " bytes of shared memory: ulimit -f forbids it"));
  }
  Descriptor memory = Descriptor::uninherited(
      [] { return ::memfd_create("gloo_rocm", MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  if (!memory || ::ftruncate(memory.get(), static_cast<off_t>(size)) != 0 ||
      ::fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw_system_error("cannot create shared memory");
  }
  return memory;
}

Segment::Segment(const Descriptor& memory, int group_size) {
  struct stat status{};
  if (::fstat(memory.get(), &status) == 0) size_ = static_cast<std::size_t>(status.st_size);
  arena_bytes_ = size_ - std::min(size_, bytes_of_queues(group_size));
  if (arena_bytes_ != std::bit_floor(std::clamp(arena_bytes_, kLeastArenaBytes, kArenaBytes))) {
    throw Error("a neighbour's shared memory is missing or has the wrong size");
  }
  const ForkLock lock;
  void* base = ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  if (base == MAP_FAILED) throw_system_error("cannot map shared memory");
  ::madvise(base, size_, MADV_DONTFORK);
  base_ = static_cast<std::byte*>(base);
}

Segment::~Segment() {
  // A forked child may have mapped something else there.
  if (generation_ == ForkLock::generation()) ::munmap(base_, size_);
}

}  // namespace gloo_rocm
