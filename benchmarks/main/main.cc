// gloo-rocm-bench: the benchmark, run on gloo_rocm through its public interface.

#include "benchmarks/check/memory.h"
#include "benchmarks/cli/arguments.h"
#include "benchmarks/html/report_page.h"
#include "benchmarks/main/calls.h"
#include "benchmarks/main/info.h"
#include "benchmarks/main/mpi_bootstrap.h"
#include "benchmarks/main/status.h"
#include "benchmarks/run/program.h"
#include "benchmarks/workload/backend.h"
#include "gloo_rocm/gloo_rocm.h"
#include "gloo_rocm/tools.h"

namespace gloo_rocm::bench {

namespace {

Guarantee guarantee_of(Collective call, Algorithm algorithm) {
  switch (algorithm) {
    case Algorithm::direct:
    case Algorithm::all_pairs:
    case Algorithm::relay:
    case Algorithm::star: return Guarantee::ordered;
    case Algorithm::bruck: return takes_shares(call) ? Guarantee::any_order : Guarantee::ordered;
    default: return Guarantee::any_order;
  }
}

class GlooRocmBackend : public Backend {
 public:
  explicit GlooRocmBackend(const Arguments& arguments)
      : job_(arguments.bootstraps_over_mpi ? bootstrap_over_mpi(arguments.options)
                                           : Communicator(arguments.options)) {
    for (const Algorithm algorithm : enumerators<Algorithm>()) {
      if (name_of(algorithm) == arguments.algorithm) algorithm_ = algorithm;
    }
    if (arguments.work.groups > 1) subgroup_ = job_.split(job_.rank() % arguments.work.groups);
    dry_run(arguments);
  }

  int rank() const final { return job_.rank(); }
  int size() const final { return job_.size(); }

  void allreduce_max(std::span<double> values) override { job_.allreduce(values, ReduceOp::max); }

  std::function<void()> prepare(const Workload& work, std::span<const Operands> operands) final {
    prepared_ = work.collective;
    return prepare_calls(subgroup_ ? *subgroup_ : job_, work, operands,
                         work.algorithm.value_or(algorithm_));
  }

  AlgorithmInfo last_algorithm() const override {
    if (is_message(prepared_)) return {"none"};
    const Algorithm algorithm = (subgroup_ ? *subgroup_ : job_).last_algorithm();
    return {std::string(to_string(algorithm)), guarantee_of(prepared_, algorithm)};
  }

  void check_queued_calls() override { (subgroup_ ? *subgroup_ : job_).check(); }

  std::unique_ptr<Pairing> make_pairing(const Options& options) override {
    return pair_by_splitting(job_, options);
  }

  Gpu find_gpu(int local_rank) const override {
    const tools::GpuRuntime& runtime = tools::gpu_runtime();
    const int number = local_rank % runtime.device_count();
    runtime.require_kernels(number);
    return {&runtime, number, runtime.make_stream(number)};
  }

 private:
  // Makes a tiny call of each collective, so that the library refuses an unsuitable algorithm
  // before the first row is printed.
  void dry_run(Arguments arguments) {
    arguments.sizes = {size_of(arguments.work.type)};
    arguments.work.is_enqueued = false;
    for (const Workload& work : rows_of(arguments, size())) {
      const Memory memory(work.buffers(), work.bytes, std::nullopt);
      prepare(work, lay_out(work, rank(), memory.buffers(work)))();
    }
  }

  Communicator job_;
  std::optional<Communicator> subgroup_;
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
          [](const auto& arguments) { return std::make_unique<bench::GlooRocmBackend>(arguments); },
      .takes_gloo_lines = true,
      .is_tunable = true,
      .can_enqueue = true,
      .can_use_threads = true,
      .can_measure_links = true,
      .why_undefined = tools::why_undefined,
      .local_commands = {{bench::Command::info, bench::run_info},
                         {bench::Command::status, bench::run_status},
                         {bench::Command::report, [](const auto& arguments) {
                            return bench::write_report(arguments.page, arguments.runs), 0;
                          }}}};
  const int code = run_program(program, argc, argv);
  bench::abort_unfinished_mpi(code);
  return code;
}
