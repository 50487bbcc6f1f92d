#include "benchmarks/run/launch.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "benchmarks/cli/command.h"
#include "gloo_rocm/error.h"
#include "support/descriptor.h"
#include "support/host.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

// The exception of a child process. It is small enough to pass through a pipe in one write.
struct ErrorMessage {
  bool is_bad_input = false;
  std::array<char, PIPE_BUF - 1> text{};
};

// The usable cores. The second hardware thread of a physical core comes last.
std::vector<int> cores_by_preference() {
  std::vector<int> cores;
  std::vector<int> sharing;
  for (const int core : usable_cores()) {
    std::ifstream siblings(
        concat("/sys/devices/system/cpu/cpu", core, "/topology/thread_siblings_list"));
    int first = 0;
    (siblings >> first && first != core ? sharing : cores).push_back(core);
  }
  cores.insert(cores.end(), sharing.begin(), sharing.end());
  return cores;
}

void bind_to_share(const std::vector<int>& cores, int rank, int ranks) {
  cpu_set_t share{};
  for (std::size_t i = 0; i < cores.size() / ranks; ++i) CPU_SET(cores[i * ranks + rank], &share);
  if (sched_setaffinity(0, sizeof share, &share) != 0) {
    throw_system_error(concat("cannot bind to core ", cores[rank], " (--no-bind does without)"));
  }
}

// The child processes. While this object exists, the signals that end a process are blocked and are
// received in wait(), so the parent always ends its children first.
class Children {
 public:
  Children() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) throw_system_error("cannot make a pipe");
    from_children_ = Descriptor(ends[0]);
    to_parent_ = Descriptor(ends[1]);

    std::signal(SIGCHLD, SIG_DFL);
    sigemptyset(&signals_);
    for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
      struct sigaction action{};
      sigaction(number, nullptr, &action);
      // Under nohup, SIGHUP must stay ignored.
      if (action.sa_handler != SIG_IGN) sigaddset(&signals_, number);
    }
    pthread_sigmask(SIG_BLOCK, &signals_, &old_mask_);
  }

  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;

  ~Children() {
    for (const auto& [pid, name] : names_) kill(pid, SIGKILL);
    for (const auto& [pid, name] : names_) waitpid(pid, nullptr, 0);
    pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
  }

  // `name` says in an error which ranks the process ran.
  void start(const std::string& name, const std::function<int()>& body) {
    const pid_t parent = getpid();
    std::fflush(nullptr);
    const pid_t pid = fork();
    if (pid < 0) throw_system_error(concat("cannot start ", name));
    if (pid == 0) run_child(parent, body);
    names_[pid] = name;
  }

  // For any thread of a child. If `body` throws, the parent gets the error and the child ends at
  // once, since its other threads may be waiting for this thread.
  int run_or_exit(const std::function<int()>& body) const noexcept {
    try {
      return body();
    } catch (const std::exception& error) {
      ErrorMessage message{.is_bad_input = dynamic_cast<const InvalidArgument*>(&error) != nullptr};
      std::string_view(error.what()).copy(message.text.data(), message.text.size() - 1);
      // Only the first message is read, so a full pipe does no harm.
      [[maybe_unused]] const auto written = write(to_parent_.get(), &message, sizeof message);
      _exit(EXIT_FAILURE);
    }
  }

  int wait() {
    int code = 0;
    while (!names_.empty()) {
      const int number = sigwaitinfo(&signals_, nullptr);
      if (number > 0 && number != SIGCHLD) throw Interrupted{number};
      int status = 0;
      for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        const auto child = names_.extract(pid);
        if (!child || status == 0) continue;
        if (!WIFEXITED(status) || WEXITSTATUS(status) != kExitFinding) {
          throw_failure(child.mapped(), pid, status);
        }
        code = kExitFinding;
      }
    }
    return code;
  }

 private:
  [[noreturn]] void run_child(pid_t parent, const std::function<int()>& body) const noexcept {
    // SIGKILL gives the parent no chance to end its children, so the kernel does.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(EXIT_FAILURE);
    pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
    std::exit(run_or_exit(body));
  }

  [[noreturn]] void throw_failure(const std::string& name, pid_t pid, int status) const {
    const std::string who = concat(name, " (pid ", pid, ")");
    if (WIFSIGNALED(status)) throw Error(concat(who, " died: ", strsignal(WTERMSIG(status))));
    ErrorMessage message;
    if (read(from_children_.get(), &message, sizeof message) <= 0) {
      throw Error(concat(who, " exited with status ", WEXITSTATUS(status)));
    }
    if (message.is_bad_input) throw InvalidArgument(message.text.data());
    throw Error(message.text.data());
  }

  std::map<pid_t, std::string> names_;
  Descriptor from_children_;
  Descriptor to_parent_;
  sigset_t signals_{};
  sigset_t old_mask_{};
};

}  // namespace

int launch(const LaunchOptions& options, const std::function<int(int rank)>& body) {
  const int ranks = options.ranks;
  const std::vector<int> cores =
      options.bind && has_core_for_each(ranks) ? cores_by_preference() : std::vector<int>{};
  const auto run_rank = [&](int rank) {
    if (!cores.empty()) bind_to_share(cores, rank, ranks);
    return body(rank);
  };
  Children children;
  if (options.as_threads) {
    // Outside the child's function, so that a failure to start a thread does not wait for the rest.
    std::vector<std::thread> threads;
    std::vector<int> codes(ranks);
    children.start("the process of all ranks", [&] {
      for (int rank = 0; rank < ranks; ++rank) {
        threads.emplace_back(
            [&, rank] { codes[rank] = children.run_or_exit([&] { return run_rank(rank); }); });
      }
      for (std::thread& thread : threads) thread.join();
      return std::ranges::max(codes);
    });
  } else {
    for (int rank = 0; rank < ranks; ++rank) {
      children.start(concat("rank ", rank), [&] { return run_rank(rank); });
    }
  }
  return children.wait();
}

bool has_core_for_each(int ranks) {
  return std::cmp_less_equal(ranks, usable_cores().size());
}

}  // namespace gloo_rocm::bench
