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

/// Counts the duplicates of a communicator as they come and go, by an attribute that they inherit.
class Duplicates {
 public:
  explicit Duplicates(MPI_Comm comm) : comm_(comm) {
    MPI_Comm_create_keyval(copy, forget, &key_, this);
    MPI_Comm_set_attr(comm, key_, nullptr);
  }
  Duplicates(const Duplicates&) = delete;
  Duplicates& operator=(const Duplicates&) = delete;
  ~Duplicates() {
    MPI_Comm_delete_attr(comm_, key_);
    MPI_Comm_free_keyval(&key_);
  }

  int made = 0;
  int freed = 0;

  /// What the attribute's callback tells MPI when a duplicate is made.
  int verdict = MPI_SUCCESS;

 private:
  static int copy(MPI_Comm, int, void* state, void* in, void* out, int* is_copied) {
    auto& self = *static_cast<Duplicates*>(state);
    *static_cast<void**>(out) = in;
    *is_copied = self.verdict == MPI_SUCCESS ? 1 : 0;
    self.made += *is_copied;
    return self.verdict;
  }

  static int forget(MPI_Comm, int, void*, void* state) {
    ++static_cast<Duplicates*>(state)->freed;
    return MPI_SUCCESS;
  }

  MPI_Comm comm_;
  int key_ = MPI_KEYVAL_INVALID;
};

}  // namespace gloo_rocm
