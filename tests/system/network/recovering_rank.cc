// One rank of loss_test.py. It says "ready" once its group works, and then does what $TASK names:
//   shrink   runs calls until a rank dies, and shrinks
//   grow     takes in $NEWCOMERS ranks
//   join     is one of those, and has no group to be ready in
// Its last line is its new rank, the new size, and the seconds that this step took; or an error.

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <span>
#include <string>
#include <thread>

#include "gloo_rocm/gloo_rocm.h"

namespace {

using gloo_rocm::Communicator;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) throw gloo_rocm::Error(std::string(name) + " is not set");
  return value;
}

int count_ranks(Communicator& comm) {
  int count = 1;
  comm.allreduce(std::span(&count, 1));
  return count;
}

void run_until_a_rank_dies(Communicator& comm) try {
  while (count_ranks(comm) == comm.size())
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  throw gloo_rocm::Error("an allreduce has a wrong result");
} catch (const gloo_rocm::PeerError&) {
  return;
}

// The rank leaves right after one call, while other ranks may still be in that call or the step.
void time_step(const auto& step) {
  const auto begun = std::chrono::steady_clock::now();
  Communicator comm = step();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - begun;
  const int size = count_ranks(comm);
  std::cout << comm.rank() << ' ' << size << ' ' << taken.count() << std::endl;
}

}  // namespace

int main() try {
  const std::string task = variable("TASK");
  if (task == "join") {
    time_step([] { return Communicator::join(); });
    return 0;
  }
  auto comm = Communicator::from_environment();
  comm.barrier();
  std::cout << "ready" << std::endl;
  if (task == "grow") {
    time_step([&comm] { return comm.grow(std::stoi(variable("NEWCOMERS"))); });
  } else {
    run_until_a_rank_dies(comm);
    time_step([&comm] { return comm.shrink(); });
  }
} catch (const gloo_rocm::Error& error) {
  std::cout << error.what() << std::endl;
  return 1;
}
