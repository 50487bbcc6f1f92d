// The shortest job there is: join the group, sum one number, and leave.

#include <cstdint>
#include <cstdio>
#include <span>

#include "gloo_rocm/gloo_rocm.h"

int main() try {
  auto comm = gloo_rocm::Communicator::from_environment();
  const std::int64_t size = comm.size();
  std::int64_t sum = comm.rank() + 1;
  comm.allreduce(std::span(&sum, 1));
  if (sum == size * (size + 1) / 2) return 0;
  std::fprintf(stderr, "rank %d got a wrong sum\n", comm.rank());
  return 1;
} catch (const gloo_rocm::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
