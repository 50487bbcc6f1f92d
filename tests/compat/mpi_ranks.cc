// Under mpirun: sums the ranks of the world and of its two halves, and fails if either is wrong.

#include <gloo/allreduce_ring.h>
#include <gloo/mpi/context.h>
#include <gloo/transport/tcp/device.h>

#include <iostream>

namespace {

int sum_of(int value, const std::shared_ptr<gloo::mpi::Context>& context) {
  auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
  context->connectFullMesh(device);
  gloo::AllreduceRing<int>(context, {&value}, 1).run();
  return value;
}

}  // namespace

int main() {
  const auto world = gloo::mpi::Context::createManaged();
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world->rank % 2, 0, &half);
  const int of_all = sum_of(world->rank, world);
  const int of_half = sum_of(world->rank, std::make_shared<gloo::mpi::Context>(half));
  MPI_Comm_free(&half);
  std::cout << "rank " << world->rank << ": " << of_all << ", " << of_half << "\n";
  return world->size == 4 && of_all == 6 && of_half == (world->rank % 2 == 0 ? 2 : 4) ? 0 : 1;
}
