// A context with the ranks of an MPI communicator. MPI only introduces them to each other. All of
// this is inline, so it works with whichever MPI the program links.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>

#include "gloo/context.h"

namespace gloo {
namespace compat {

inline void check_mpi(const char* call, int code) {
  if (code != MPI_SUCCESS) throw IoException(MakeString(call, " failed with error ", code));
}

inline bool asks_mpi(int (*question)(int*)) {
  int answer = 0;
  question(&answer);
  return answer != 0;
}

}  // namespace compat

namespace mpi {

/// Initialises MPI and finalises it, unless the program has initialised it already.
class MPIScope {
 public:
  MPIScope() : is_owner_(!compat::asks_mpi(MPI_Initialized)) {
    if (is_owner_) compat::check_mpi("MPI_Init", MPI_Init(nullptr, nullptr));
  }
  MPIScope(const MPIScope&) = delete;
  MPIScope& operator=(const MPIScope&) = delete;
  ~MPIScope() {
    if (is_owner_ && !compat::asks_mpi(MPI_Finalized)) MPI_Finalize();
  }

 private:
  bool is_owner_;
};

class Context : public ::gloo::Context {
 public:
  /// A context for MPI_COMM_WORLD. All that are made so share one MPIScope.
  static std::shared_ptr<Context> createManaged() {
    static std::mutex mutex;
    static std::weak_ptr<MPIScope> shared;
    const std::lock_guard<std::mutex> lock(mutex);
    std::shared_ptr<MPIScope> scope = shared.lock();
    if (!scope) shared = scope = std::make_shared<MPIScope>();
    auto context = std::make_shared<Context>(MPI_COMM_WORLD);
    context->scope_ = std::move(scope);
    return context;
  }

  /// A collective on `comm`, which it duplicates.
  explicit Context(const MPI_Comm& comm)
      : ::gloo::Context(number_in(comm, MPI_Comm_rank), number_in(comm, MPI_Comm_size)) {
    compat::check_mpi("MPI_Comm_dup", MPI_Comm_dup(comm, &comm_));
  }

  ~Context() override {
    if (!compat::asks_mpi(MPI_Finalized)) MPI_Comm_free(&comm_);
  }

  void connectFullMesh(std::shared_ptr<transport::Device>& device) {
    connect(device, compat::bootstrap_by_broadcast([this](void* data, std::size_t bytes) {
              compat::check_mpi("MPI_Bcast",
                                MPI_Bcast(data, static_cast<int>(bytes), MPI_BYTE, 0, comm_));
            }));
  }

 private:
  // MPI would end the process for either fault.
  static int number_in(MPI_Comm comm, int (*question)(MPI_Comm, int*)) {
    GLOO_ENFORCE(compat::asks_mpi(MPI_Initialized) && !compat::asks_mpi(MPI_Finalized),
                 "Make the context between MPI_Init and MPI_Finalize.");
    GLOO_ENFORCE(comm != MPI_COMM_NULL, "The communicator has no ranks.");
    int number = 0;
    compat::check_mpi("Asking for the rank or size", question(comm, &number));
    return number;
  }

  std::shared_ptr<MPIScope> scope_;
  MPI_Comm comm_ = MPI_COMM_NULL;
};

}  // namespace mpi
}  // namespace gloo
