// A rank that uses its communicator enough to start all of the library's threads, says so, and then
// leaves it idle until standard input ends.

#include <cstdio>
#include <span>
#include <vector>

#include "gloo_rocm/gloo_rocm.h"

int main() try {
  auto comm = gloo_rocm::Communicator::from_environment();
  std::vector<float> data(std::size_t{16} << 20, 1);
  comm.allreduce(std::span(data));
  gloo_rocm::Work work = comm.async().allreduce(std::span(data));
  work.on_done([](auto&&...) {});
  work.wait();
  std::puts("idle");
  std::fflush(stdout);
  while (std::getchar() != EOF) {
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
