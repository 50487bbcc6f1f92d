#include "benchmarks/program.h"

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iostream>

#include "benchmarks/arguments.h"
#include "benchmarks/launch.h"
#include "benchmarks/sweep.h"
#include "benchmarks/tuner.h"
#include "support/descriptor.h"
#include "support/host.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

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
void tidy_shared_path(const Arguments& arguments, Group& group) {
  if (!arguments.gloo) return;
  group.max(0);
  std::error_code ignored;
  if (group.rank() == 0) std::filesystem::remove(arguments.gloo->directory, ignored);
}

void run_rank(const Program& program, const Arguments& arguments, Group& group) {
  arguments.tune ? run_tuner(arguments, group) : run_sweep(program, arguments, group);
}

void run_local_ranks(const Program& program, Arguments arguments) {
  const TemporaryDirectory directory;
  Options& options = arguments.options;
  if (!options.store) options.store = "file://" + directory.path();
  if (!options.interfaces && !read_variable("GLOO_SOCKET_IFNAME")) options.interfaces = "lo";
  if (lacks_tls_credentials(arguments)) setenv("GLOO_ROCM_SECRET", random_hex(32).c_str(), 1);
  arguments.bind = arguments.bind && has_core_for_each(*options.size);

  // A rank that fails keeps its links until it has complained, so the first complaint is the cause.
  std::unique_ptr<Group> group;
  launch(*options.size, arguments.bind, [&](int rank) {
    options.rank = rank;
    group = program.join(arguments);
    // Once all have met, not even SIGKILL should leave the store behind.
    group->max(0);
    if (rank == 0) directory.remove();
    tidy_shared_path(arguments, *group);
    run_rank(program, arguments, *group);
    group.reset();
  });
}

std::unique_ptr<Group> join_launched_job(const Program& program, const Arguments& arguments) {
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
  // Open MPI 5 may pass an unfinished line of this stream on with the next output of the other.
  std::setvbuf(stderr, nullptr, _IOLBF, 0);
  try {
    std::optional<Arguments> arguments = parse_arguments(program, argc, argv);
    if (!arguments) return 0;
    if (arguments->starts_ranks) {
      run_local_ranks(program, *arguments);
    } else {
      const std::unique_ptr<Group> group = join_launched_job(program, *arguments);
      tidy_shared_path(*arguments, *group);
      run_rank(program, *arguments, *group);
    }
    return 0;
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
