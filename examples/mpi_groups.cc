// gloo_rocm inside an MPI program: one group for the even ranks and one for the odd. It needs no
// store and no variables.
//
//     mpirun -n 4 ./mpi_groups

#include <gloo_rocm/gloo_rocm.h>
#include <gloo_rocm/mpi.h>

#include <iostream>
#include <span>
#include <sstream>

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  int world_rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);

  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, /*color=*/world_rank % 2, /*key=*/world_rank, &half);
  auto comm = gloo_rocm::from_mpi(half);
  MPI_Comm_free(&half);

  int sum = world_rank;
  comm.allreduce(std::span(&sum, 1));

  std::ostringstream line;
  line << "MPI rank " << world_rank << " is rank " << comm.rank() << " of " << comm.size()
       << ": sum " << sum << '\n';
  std::cout << line.str();
  MPI_Finalize();
} catch (const gloo_rocm::Error& error) {
  std::cerr << error.what() << '\n';
  MPI_Abort(MPI_COMM_WORLD, 1);
}
