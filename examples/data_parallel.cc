// Data-parallel training of the model in perceptron.h. Start one process per rank with torchrun,
// mpirun or srun, or by hand:
//
//     export WORLD_SIZE=2 GLOO_ROCM_STORE=file://$(mktemp -d)
//     RANK=0 ./data_parallel & RANK=1 ./data_parallel weights.txt
//
// A rank that is given a file name saves the trained weights there.

#include <gloo_rocm/gloo_rocm.h>

#include <iostream>
#include <sstream>

#include "perceptron.h"

int main(int argc, char** argv) try {
  // A call owns its buffers until it ends, so the model must outlive the communicator.
  Model model;
  auto comm = gloo_rocm::Communicator::from_environment();

  // Each rank draws different weights, and then all take the weights of rank 0.
  model = random_model(/*seed=*/comm.rank());
  for (Layer& layer : model) comm.broadcast_fused(layer.parameters(), /*root=*/0);

  const Batch samples = own_samples(comm);
  Vector losses(kSteps);
  for (float& loss : losses) loss = train(comm, model, samples);

  std::ostringstream line;
  line << "rank " << comm.rank() << " of " << comm.size() << ": loss " << losses.front() << " -> "
       << losses.back() << '\n';
  std::cout << line.str();

  if (argc > 1) save(model, argv[1]);
} catch (const gloo_rocm::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
