#include "benchmarks/run/program.h"

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iostream>

#include "benchmarks/cli/arguments.h"
#include "benchmarks/links/links.h"
#include "benchmarks/measure/resources.h"
#include "benchmarks/measure/runner.h"
#include "benchmarks/report/outputs.h"
#include "benchmarks/report/report.h"
#include "benchmarks/run/launch.h"
#include "benchmarks/tune/tuner.h"
#include "support/descriptor.h"
#include "support/host.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

// One rank's part in a run: every collective at every size. Rank 0 reports. If any element was
// wrong, throws Error on all ranks once the report is complete.
void run_sweep(const Program& program, const Arguments& arguments, Backend& backend) {
  const std::vector<Workload> rows = rows_of(arguments, backend.size());
  Outputs outputs(arguments.json, backend.rank());
  Report report{program.library, program.version, arguments, backend.size(), find_hosts(backend)};
  const HostLayout layout = find_host_layout(backend);

  OverheadMeter meter(backend);
  const std::optional<Gpu> gpu = choose_gpu(backend, arguments, layout.local_rank, outputs.text);
  Runner runner(backend, arguments.length,
                allocate_buffers(rows, backend, gpu, layout.local_ranks));
  meter.exclude_growth();

  if (gpu) report.gpu = gpu->runtime->describe(gpu->number);
  print_header(outputs.text, report);

  std::uint64_t wrong = 0;
  for (const Workload& work : rows) {
    const Row& row = report.rows.emplace_back(runner.measure(work));
    print_row(outputs.text, report, row);
    wrong += row.wrong.value_or(0);
  }

  report.overhead = meter.peak_per_rank(arguments.as_threads);
  print_footer(outputs.text, report);
  outputs.finish(to_json(report));

  // A launcher ends rank 0 as soon as another rank fails, so let rank 0 finish writing first.
  backend.barrier();
  if (wrong > 0) throw Error(concat("the check failed; wrong elements: ", wrong));
}

class TemporaryDirectory {
 public:
  TemporaryDirectory()
      : path_(std::filesystem::absolute(read_variable("TMPDIR").value_or("/tmp")) /
              "gloo-rocm-bench-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw_system_error(concat("cannot create ", path_));
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() { remove(); }

  const std::string& path() const { return path_; }

  void remove() const {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

 private:
  std::string path_;
};

// Gloo leaves nothing in its --shared-path, and scripts may count on that.
void remove_shared_path(const Arguments& arguments, Backend& backend) {
  if (!arguments.gloo) return;
  backend.barrier();
  std::error_code ignored;
  if (backend.rank() == 0) std::filesystem::remove(arguments.gloo->directory, ignored);
}

// Returns the exit code.
int run_rank(const Program& program, const Arguments& arguments, Backend& backend) {
  if (arguments.command == Command::links) return run_links(program, arguments, backend);
  arguments.tune ? run_tuner(arguments, backend) : run_sweep(program, arguments, backend);
  return 0;
}

// A kernel that waits for another rank's kernel must not be ahead of it in one hardware queue. The
// runtimes read these variables when they start.
void ask_for_hardware_queues() {
  for (const char* name : {"CUDA_DEVICE_MAX_CONNECTIONS", "GPU_MAX_HW_QUEUES"}) {
    setenv(name, concat(kHardwareQueues).c_str(), /*overwrite=*/0);
  }
}

int run_local_ranks(const Program& program, Arguments arguments) {
  const TemporaryDirectory directory;
  Options& options = arguments.options;
  if (!options.store) options.store = "file://" + directory.path();
  if (!options.interfaces && !read_variable("GLOO_SOCKET_IFNAME")) options.interfaces = "lo";
  if (lacks_tls_credentials(arguments)) setenv("GLOO_ROCM_SECRET", random_hex(32).c_str(), 1);
  if (arguments.as_threads) ask_for_hardware_queues();
  arguments.bind = arguments.bind && has_core_for_each(*options.size);

  // A rank that fails keeps its links until it has sent its error, so the first error that the
  // parent reads is the cause.
  std::vector<std::unique_ptr<Backend>> backends(*options.size);
  return launch({*options.size, arguments.bind, arguments.as_threads}, [&](int rank) {
    Arguments own = arguments;
    own.options.rank = rank;
    std::unique_ptr<Backend>& backend = backends[rank];
    backend = program.join(own);
    // Once all ranks have joined, not even SIGKILL should leave the store behind.
    backend->barrier();
    if (rank == 0) directory.remove();
    remove_shared_path(own, *backend);
    const int code = run_rank(program, own, *backend);
    backend.reset();
    return code;
  });
}

std::unique_ptr<Backend> join_launched_job(const Program& program, const Arguments& arguments) {
  try {
    return program.join(arguments);
  } catch (const InvalidArgument& error) {
    // The library's advice to a process without a launcher cannot know of the simplest remedy.
    if (std::strstr(error.what(), "WORLD_SIZE") == nullptr) throw;
    throw InvalidArgument(concat(error.what(), " To start N ranks here, use --ranks N."));
  }
}

}  // namespace

int run_program(const Program& program, int argc, const char* const* argv) {
  // Open MPI 5 may pass an unfinished line of stderr on with the next output of stdout.
  std::setvbuf(stderr, nullptr, _IOLBF, 0);
  try {
    std::optional<Arguments> arguments = parse_arguments(program, argc, argv);
    if (!arguments) return 0;
    if (const auto local = program.local_commands.find(arguments->command);
        local != program.local_commands.end()) {
      return local->second(*arguments);
    }
    if (arguments->starts_ranks) return run_local_ranks(program, *arguments);
    const std::unique_ptr<Backend> backend = join_launched_job(program, *arguments);
    remove_shared_path(*arguments, *backend);
    return run_rank(program, *arguments, *backend);
  } catch (const Interrupted& interrupted) {
    // A shell stops its script only if the program died of the signal.
    std::raise(interrupted.signal);
    return 128 + interrupted.signal;
  } catch (const std::exception& error) {
    std::cerr << concat(program.name, ": ", error.what(), '\n');
    return dynamic_cast<const InvalidArgument*>(&error) != nullptr ? 2 : 1;
  }
}

}  // namespace gloo_rocm::bench
