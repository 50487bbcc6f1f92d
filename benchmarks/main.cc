// gloo-rocm-bench: the benchmark, run on gloo_rocm through its public interface.

#include "benchmarks/arguments.h"
#include "benchmarks/group.h"
#include "benchmarks/mpi_start.h"
#include "benchmarks/program.h"
#include "gloo_rocm/engine/workspace.h"
#include "gloo_rocm/gloo_rocm.h"
#include "gloo_rocm/hip/backend.h"

namespace gloo_rocm::bench {

namespace {

Promise promise_of(Algorithm algorithm) {
  switch (algorithm) {
    case Algorithm::ring:
    case Algorithm::recursive_doubling:
    case Algorithm::halving_doubling: return Promise::any_order;
    default: return Promise::ordered;
  }
}

class LibraryGroup : public Group {
 public:
  explicit LibraryGroup(const Arguments& arguments)
      : comm_(arguments.meets_over_mpi ? meet_over_mpi(arguments.options)
                                       : Communicator(arguments.options)) {
    for (const Algorithm algorithm : enumerators<Algorithm>()) {
      if (name_of(algorithm) == arguments.algorithm) options_.algorithm = algorithm;
    }
    // If the library refuses a root or an algorithm, it does so before the first row.
    Workload work = arguments.work;
    std::uint64_t element = 0;
    const Buffer buffer(&element, 1, work.type);
    for (const Collective collective : arguments.collectives) {
      work.collective = collective;
      LibraryGroup::prepare(work, buffer, buffer)();
    }
  }

  int rank() const override { return comm_.rank(); }
  int size() const override { return comm_.size(); }

  void take_max(std::span<double> values) override { comm_.allreduce(values, ReduceOp::max); }

  std::function<void()> prepare(const Workload& work, Buffer input, Buffer output) override {
    switch (work.collective) {
      case Collective::allreduce:
        return [=, this] { comm_.allreduce(input, output, work.op, options_); };
      case Collective::broadcast:
        return [=, this] { comm_.broadcast(input, output, work.root, options_); };
    }
    return {};
  }

  Method last_method() const override {
    const Algorithm algorithm = comm_.last_algorithm();
    return {std::string(to_string(algorithm)), promise_of(algorithm)};
  }

  Gpu find_gpu(int local_rank) const override {
    const DeviceBackend& backend = device_backend();
    const int number = local_rank % backend.device_count();
    // This is where a GPU that the kernels were not built for is refused.
    backend.open(number);
    return {&backend, number};
  }

 private:
  Communicator comm_;
  CallOptions options_;
};

}  // namespace

}  // namespace gloo_rocm::bench

int main(int argc, char** argv) {
  using namespace gloo_rocm;
  const bench::Program program{.name = "gloo-rocm-bench",
                               .library = "gloo_rocm",
                               .version = version(),
                               .algorithms = {kNames<Algorithm>.begin(), kNames<Algorithm>.end()},
                               .join = [](const auto& arguments) {
                                 return std::make_unique<bench::LibraryGroup>(arguments);
                               }};
  const int code = run_program(program, argc, argv);
  bench::abort_unfinished_mpi(code);
  return code;
}
