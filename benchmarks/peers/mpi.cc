// The benchmark, run on MPI. Start it with mpirun, which also chooses the transport.
// MPI has two reduce-scatters, which differ in speed: --algorithm counts picks MPI_Reduce_scatter.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <climits>
#include <string_view>
#include <vector>

#include "benchmarks/peers/peer.h"

namespace gloo_rocm::bench {

namespace {

int ask(int (*question)(MPI_Comm, int*)) {
  int answer = 0;
  question(MPI_COMM_WORLD, &answer);
  return answer;
}

int to_int(std::uint64_t count) {
  if (count > INT_MAX) throw InvalidArgument("--sizes: MPI counts elements in an int");
  return static_cast<int>(count);
}

// MPI ends the job itself when a call fails, so there are no results to test.
class MpiPeer : public Peer {
 public:
  explicit MpiPeer(const Arguments& arguments)
      : Peer(arguments, ask(MPI_Comm_rank), ask(MPI_Comm_size)) {}

  void allreduce_max(std::span<double> values) override {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), to_int(values.size()), MPI_DOUBLE, MPI_MAX,
                  MPI_COMM_WORLD);
  }

  std::function<void()> prepare(const Workload& work, std::span<const Operands> operands) override {
    const int root = work.root;
    const int count = to_int(work.count() / (takes_shares(work.collective) ? size() : 1));
    void* const input = operands.front().input.data();
    void* const output = operands.front().output.data();
    // With a root, only the root may say MPI_IN_PLACE.
    const bool in_place = work.in_place && (!takes_root(work.collective) || rank() == root);
    const void* const from = in_place ? MPI_IN_PLACE : input;
    MPI_Comm all = MPI_COMM_WORLD;
    MPI_Datatype type = MPI_FLOAT;

    switch (work.collective) {
      case Collective::allreduce:
        return [=] { MPI_Allreduce(from, output, count, type, MPI_SUM, all); };
      case Collective::broadcast: return [=] { MPI_Bcast(output, count, type, root, all); };
      case Collective::reduce:
        return [=] { MPI_Reduce(from, output, count, type, MPI_SUM, root, all); };
      case Collective::barrier: return [=] { MPI_Barrier(all); };
      case Collective::allgather:
        return [=] { MPI_Allgather(from, count, type, output, count, type, all); };
      case Collective::all_to_all:
        return [=] { MPI_Alltoall(from, count, type, output, count, type, all); };
      case Collective::gather:
        return [=] { MPI_Gather(from, count, type, output, count, type, root, all); };
      case Collective::scatter:
        return [=, to = in_place ? MPI_IN_PLACE : output] {
          MPI_Scatter(input, count, type, to, count, type, root, all);
        };
      case Collective::reduce_scatter:
        if (algorithm() != "counts") {
          return [=] { MPI_Reduce_scatter_block(input, output, count, type, MPI_SUM, all); };
        }
        return [=, counts = std::vector(size(), count)] {
          MPI_Reduce_scatter(input, output, counts.data(), type, MPI_SUM, all);
        };
      default: throw InvalidArgument("this peer has no such collective");
    }
  }
};

std::unique_ptr<Backend> join(const Arguments& arguments) {
  if (arguments.options.size) throw InvalidArgument("start this peer with mpirun, not --ranks");
  const auto lists = [&](Collective call) {
    return std::ranges::count(arguments.collectives, call) > 0;
  };
  if (lists(Collective::broadcast) && !arguments.work.in_place) {
    throw InvalidArgument("--out-of-place: MPI's broadcast has only one buffer");
  }
  if (lists(Collective::reduce_scatter) && arguments.work.in_place) {
    throw InvalidArgument("reduce_scatter needs --out-of-place: in place, MPI moves the result");
  }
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
  using enum Collective;
  const Program program{.name = "peer-mpi",
                        .library = "MPI",
                        .version = mpi_version(),
                        .algorithms = {"auto", "counts"},
                        .join = join,
                        .collectives = {allreduce, broadcast, reduce, barrier, allgather,
                                        reduce_scatter, all_to_all, gather, scatter}};
  const int code = run_program(program, argc, argv);
  int initialized = 0;
  MPI_Initialized(&initialized);
  // After a failure the other ranks may never get here.
  if (initialized != 0 && code == 0) MPI_Finalize();
  return code;
}
