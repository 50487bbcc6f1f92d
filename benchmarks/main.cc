// gloo-rocm-bench: the benchmark, run on gloo_rocm through its public interface.

#include "benchmarks/arguments.h"
#include "benchmarks/group.h"
#include "benchmarks/info.h"
#include "benchmarks/library_calls.h"
#include "benchmarks/memory.h"
#include "benchmarks/mpi_start.h"
#include "benchmarks/program.h"
#include "benchmarks/rows.h"
#include "gloo_rocm/core/device.h"
#include "gloo_rocm/gloo_rocm.h"

namespace gloo_rocm::bench {

namespace {

Promise promise_of(Collective call, Algorithm algorithm) {
  switch (algorithm) {
    case Algorithm::direct:
    case Algorithm::all_pairs:
    case Algorithm::relay:
    case Algorithm::star: return Promise::ordered;
    case Algorithm::bruck: return takes_shares(call) ? Promise::any_order : Promise::ordered;
    default: return Promise::any_order;
  }
}

class LibraryGroup : public Group {
 public:
  explicit LibraryGroup(const Arguments& arguments)
      : job_(arguments.meets_over_mpi ? meet_over_mpi(arguments.options)
                                      : Communicator(arguments.options)) {
    for (const Algorithm algorithm : enumerators<Algorithm>()) {
      if (name_of(algorithm) == arguments.algorithm) algorithm_ = algorithm;
    }
    if (arguments.work.groups > 1) part_ = job_.split(job_.rank() % arguments.work.groups);
    rehearse(arguments);
  }

  int rank() const final { return job_.rank(); }
  int size() const final { return job_.size(); }

  void take_max(std::span<double> values) override { job_.allreduce(values, ReduceOp::max); }

  std::function<void()> prepare(const Workload& work, std::span<const Operands> operands) final {
    prepared_ = work.collective;
    return prepare_calls(part_ ? *part_ : job_, work, operands,
                         work.algorithm.value_or(algorithm_));
  }

  Method last_method() const override {
    if (is_message(prepared_)) return {"none"};
    const Algorithm algorithm = (part_ ? *part_ : job_).last_algorithm();
    return {std::string(to_string(algorithm)), promise_of(prepared_, algorithm)};
  }

  Gpu find_gpu(int local_rank) const override {
    const DeviceBackend& backend = device_backend();
    const int number = local_rank % backend.device_count();
    // This is where a GPU that the kernels were not built for is refused.
    backend.open(number);
    return {&backend, number};
  }

 private:
  // If the library refuses an algorithm for a collective, it does so before the first row.
  void rehearse(Arguments arguments) {
    arguments.sizes = {size_of(arguments.work.type)};
    for (const Workload& work : rows_of(arguments, size())) {
      const Memory memory(work.buffers(), work.bytes, std::nullopt);
      prepare(work, lay_out(work, rank(), memory.buffers(work)))();
    }
  }

  Communicator job_;
  std::optional<Communicator> part_;
  Algorithm algorithm_ = Algorithm::automatic;
  Collective prepared_ = Collective::allreduce;
};

}  // namespace

}  // namespace gloo_rocm::bench

int main(int argc, char** argv) {
  using namespace gloo_rocm;
  const bench::Program program{
      .name = "gloo-rocm-bench",
      .library = "gloo_rocm",
      .version = version(),
      .algorithms = {kNames<Algorithm>.begin(), kNames<Algorithm>.end()},
      .join =
          [](const auto& arguments) { return std::make_unique<bench::LibraryGroup>(arguments); },
      .takes_gloo_lines = true,
      .is_tunable = true,
      .info = bench::describe_installation};
  const int code = run_program(program, argc, argv);
  bench::abort_unfinished_mpi(code);
  return code;
}
