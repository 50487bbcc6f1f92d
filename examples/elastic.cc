// Training that goes on when ranks die. Start four, and kill any of them within five seconds:
//
//     export WORLD_SIZE=4 GLOO_ROCM_STORE=file://$(mktemp -d)
//     for rank in 0 1 2 3; do RANK=$rank ./elastic & done
//     sleep 2; kill -9 $!
//
// A rank that is given a file name saves the trained weights there.

#include <gloo_rocm/gloo_rocm.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <sstream>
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

// A call may end well on one rank and fail on another, so survivors can be a step apart. This gives
// each survivor the progress of the most advanced rank. It works on a copy, because a rank may die
// now too, and a call that fails leaves anything in its output.
Progress catch_up(gloo_rocm::Communicator& comm, Progress copy) {
  std::vector<int> steps(comm.size());
  comm.allgather(std::span(&copy.step, 1), std::span(steps));
  const int most_advanced = static_cast<int>(std::ranges::max_element(steps) - steps.begin());
  copy.step = steps[most_advanced];
  for (Layer& layer : copy.model) comm.broadcast_fused(layer.parameters(), most_advanced);
  return copy;
}

// Returns false if a rank has died, hangs or is cut off.
bool try_to_finish(gloo_rocm::Communicator& comm, Progress& progress) try {
  progress = catch_up(comm, progress);
  const Batch samples = own_samples(comm);  // The survivors divide all samples anew.
  while (progress.step < kSteps) {
    const float loss = train(comm, progress.model, samples);
    if (++progress.step % 20 == 0)
      print_line("rank ", comm.rank(), " of ", comm.size(), ": step ", progress.step, ", loss ",
                 loss);
    std::this_thread::sleep_for(std::chrono::milliseconds(25));  // As if the model were large.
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
  Progress progress;
  auto comm = gloo_rocm::Communicator::from_environment();

  // shrink() throws on a rank that the others have gone on without.
  while (!try_to_finish(comm, progress)) comm = comm.shrink();

  if (argc > 1) save(progress.model, argv[1]);
} catch (const gloo_rocm::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
