// The benchmark, run on MPI. Start it with mpirun, which also chooses the transport.
#include <mpi.h>

#include <array>
#include <climits>
#include <string_view>

#include "benchmarks/peers/peer.h"

namespace gloo_rocm::bench {

namespace {

int ask(int (*question)(MPI_Comm, int*)) {
  int answer = 0;
  question(MPI_COMM_WORLD, &answer);
  return answer;
}

template <class T>
int count_of(std::span<T> data) {
  if (data.size() > INT_MAX) throw InvalidArgument("--sizes: MPI counts elements in an int");
  return static_cast<int>(data.size());
}

// MPI ends the job itself when a call fails, so there are no results to test.
class MpiPeer : public Peer {
 public:
  explicit MpiPeer(const Arguments& arguments)
      : Peer(arguments, ask(MPI_Comm_rank), ask(MPI_Comm_size)) {}

  void take_max(std::span<double> values) override {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), count_of(values), MPI_DOUBLE, MPI_MAX,
                  MPI_COMM_WORLD);
  }

 private:
  std::function<void()> prepare_allreduce(std::span<float> data) override {
    return [data, count = count_of(data)] {
      MPI_Allreduce(MPI_IN_PLACE, data.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    };
  }

  std::function<void()> prepare_broadcast(std::span<float> data, int root) override {
    return [data, root, count = count_of(data)] {
      MPI_Bcast(data.data(), count, MPI_FLOAT, root, MPI_COMM_WORLD);
    };
  }
};

std::unique_ptr<Group> join(const Arguments& arguments) {
  if (arguments.options.size) throw InvalidArgument("start this peer with mpirun, not --ranks");
  MPI_Init(nullptr, nullptr);
  return std::make_unique<MpiPeer>(arguments);
}

std::string mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string_view all(text.data());
  return std::string(all.substr(0, all.find_first_of(",\n")));
}

}  // namespace

}  // namespace gloo_rocm::bench

int main(int argc, char** argv) {
  using namespace gloo_rocm::bench;
  const int code = run_program({"peer-mpi", "MPI", mpi_version(), {"auto"}, join}, argc, argv);
  int initialized = 0;
  MPI_Initialized(&initialized);
  // After a failure the other ranks may never get here.
  if (initialized != 0 && code == 0) MPI_Finalize();
  return code;
}
