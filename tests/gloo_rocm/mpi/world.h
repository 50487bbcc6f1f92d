// What the MPI tests share. Every rank of MPI_COMM_WORLD runs every test, in the same order.
#pragma once

#include <mpi.h>

#include <chrono>
#include <thread>
#include <utility>

namespace gloo_rocm {

inline int rank_in(MPI_Comm comm = MPI_COMM_WORLD) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

inline int size_in(MPI_Comm comm = MPI_COMM_WORLD) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  return size;
}

/// MPI_Wait, but leaving the core to other ranks: MPICH's own waits spin.
inline MPI_Status finish(MPI_Request& request) {
  MPI_Status status{};
  for (int is_done = 0; MPI_Test(&request, &is_done, &status) == MPI_SUCCESS && is_done == 0;) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return status;
}

inline void barrier() {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  finish(request);
}

/// A part of MPI_COMM_WORLD, or by default all of it, that a test may change.
class Split {
 public:
  explicit Split(int colour = 0, int key = 0) {
    barrier();
    MPI_Comm_split(MPI_COMM_WORLD, colour, key, &comm_);
  }
  Split(const Split&) = delete;
  Split& operator=(const Split&) = delete;
  ~Split() {
    if (comm_ != MPI_COMM_NULL) MPI_Comm_free(&comm_);
  }

  operator MPI_Comm() const { return comm_; }

  /// The communicator, which is then never freed.
  MPI_Comm release() { return std::exchange(comm_, MPI_COMM_NULL); }

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
};

}  // namespace gloo_rocm
