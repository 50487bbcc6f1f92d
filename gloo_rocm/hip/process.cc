#include "gloo_rocm/hip/process.h"

#include "gloo_rocm/hip/peer_memory.h"

namespace gloo_rocm {

// A child that is forked after this has been called cannot use a GPU.
std::uint64_t process_stamp() {
  static const Stamp kStamp = new_stamp();
  return kStamp;
}

bool are_processes_time_sliced() {
#if defined(GLOO_ROCM_CUDA)
  return true;
#else
  return false;
#endif
}

}  // namespace gloo_rocm
