// The communication of data-parallel training: rank 0 hands out the weights, then all ranks sum
// their gradients. Start one process per rank with torchrun, mpirun or srun, or by hand:
//
//     export WORLD_SIZE=2 GLOO_ROCM_STORE=file://$(mktemp -d)
//     RANK=0 ./train_step & RANK=1 ./train_step

#include <gloo_rocm/gloo_rocm.h>

#include <iostream>
#include <span>
#include <vector>

int main() try {
  constexpr int kCount = 1000;
  auto comm = gloo_rocm::Communicator::from_environment();

  const std::vector initial(kCount, gloo_rocm::BFloat16(0.5F));
  auto weights = comm.rank() == 0 ? initial : std::vector<gloo_rocm::BFloat16>(kCount);
  comm.broadcast(std::span(weights), /*root=*/0);

  std::vector gradients(kCount, static_cast<float>(comm.rank() + 1));
  comm.allreduce(std::span(gradients));

  const float sum = static_cast<float>(comm.size() * (comm.size() + 1)) / 2;
  if (weights != initial || gradients != std::vector(kCount, sum)) {
    std::cerr << "rank " << comm.rank() << " has a wrong result\n";
    return 1;
  }
  std::cout << "rank " << comm.rank() << " of " << comm.size() << ": weight " << weights[0]
            << ", gradient " << gradients[0] << '\n';
} catch (const gloo_rocm::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
