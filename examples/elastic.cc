// Training that goes on when ranks die, and takes them back in. Start four, kill any of them, and
// start it again within five seconds:
//
//     export WORLD_SIZE=4 GLOO_ROCM_STORE=file://$(mktemp -d)
//     for rank in 0 1 2 3; do RANK=$rank ./elastic & done
//     sleep 2; kill -9 $!
//     sleep 2; ./elastic --join
//
// A rank that is given a file name saves the trained weights there.

#include <gloo_rocm/gloo_rocm.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <sstream>
#include <string_view>
#include <thread>
#include <vector>

#include "perceptron.h"

namespace {

// All that a rank needs in order to go on.
struct Progress {
  int step = 0;
  Model model = random_model(/*seed=*/0);
};

// Prints the line in one write, since the ranks share a terminal.
void print_line(const auto&... parts) {
  std::ostringstream line;
  (line << ... << parts) << '\n';
  std::cout << line.str() << std::flush;
}

// Gives each rank the progress of the most advanced rank. A newcomer has made none, and survivors
// can be a step apart, since a call may end well on one rank and fail on another. This works on a
// copy, because a rank may die now too, and a call that fails leaves anything in its output.
Progress catch_up(gloo_rocm::Communicator& comm, Progress copy) {
  std::vector<int> steps(comm.size());
  comm.allgather(std::span(&copy.step, 1), std::span(steps));
  const int most_advanced = static_cast<int>(std::ranges::max_element(steps) - steps.begin());
  copy.step = steps[most_advanced];
  for (Layer& layer : copy.model) comm.broadcast_fused(layer.parameters(), most_advanced);
  return copy;
}

// Returns whether a newcomer was waiting. If none was, the group is as before.
bool try_to_grow(gloo_rocm::Communicator& comm) try {
  comm = comm.grow(1, {.timeout = std::chrono::milliseconds(200)});
  return true;
} catch (const gloo_rocm::TimeoutError& error) {
  if (!error.ranks().empty()) throw;  // A member hangs.
  return false;
}

// Returns false if a rank has died, hangs or is cut off.
bool try_to_finish(gloo_rocm::Communicator& comm, Progress& progress) try {
  progress = catch_up(comm, progress);
  while (progress.step < kSteps) {
    const float loss = train(comm, progress.model, own_samples(comm));
    std::this_thread::sleep_for(std::chrono::milliseconds(25));  // As if the model were large.
    if (++progress.step % 20 != 0) continue;
    print_line("rank ", comm.rank(), " of ", comm.size(), ": step ", progress.step, ", loss ",
               loss);
    if (try_to_grow(comm)) progress = catch_up(comm, progress);
  }
  comm.barrier();  // No rank leaves while another may still need its last step.
  return true;
} catch (const gloo_rocm::PeerError& error) {
  print_line(error.what());
  return false;
} catch (const gloo_rocm::TimeoutError& error) {
  print_line(error.what());
  return false;
}

}  // namespace

int main(int argc, char** argv) try {
  const bool is_newcomer = argc > 1 && argv[1] == std::string_view("--join");
  auto comm =
      is_newcomer ? gloo_rocm::Communicator::join() : gloo_rocm::Communicator::from_environment();
  Progress progress;

  // shrink() throws on a rank that the others have gone on without.
  while (!try_to_finish(comm, progress)) comm = comm.shrink();

  if (const char* path = argv[is_newcomer ? 2 : 1]) save(progress.model, path);
} catch (const gloo_rocm::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
