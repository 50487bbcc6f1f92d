// One rank of the chaos run. It runs batches of calls, and after an error shrinks and goes on.
//
// It reads these commands on its input, and leaves with its group once that ends:
//   go        start the group, begin to join it as a newcomer, or try again to shrink it
//   store U   grow and join in the store with this URL
//   grow N    take in N newcomers once the whole group has heard this, unless an error comes first
//   hurry     stop resting between batches, until the next error
//   ping N    say "confirmed N" once the whole group has run a batch after hearing this
//
// Each line of its output is an event: the monotonic time, a word, and details, between tabs.

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <mutex>
#include <optional>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "gloo_rocm/gloo_rocm.h"
#include "tests/system/chaos/batch.h"

namespace gloo_rocm::chaos {
namespace {

using namespace std::chrono_literals;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) throw InvalidArgument(std::string(name) + " is not set");
  return value;
}

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void report(const auto&... fields) {
  static std::mutex mutex;
  std::ostringstream line;
  line << std::fixed << now();
  ((line << '\t' << fields), ...);
  const std::scoped_lock lock(mutex);
  std::cout << line.str() << std::endl;
}

std::string spaced(const auto& numbers) {
  std::string text;
  for (const auto number : numbers) text += std::to_string(number) + " ";
  return text;
}

void report_error(const char* event, const Error& error) {
  std::string message = error.what();
  std::ranges::replace(message, '\n', ' ');
  if (const auto* peer = dynamic_cast<const PeerError*>(&error)) {
    report(event, "PeerError", peer->rank(), message);
  } else if (const auto* timeout = dynamic_cast<const TimeoutError*>(&error)) {
    report(event, "TimeoutError", spaced(timeout->ranks()), message);
  } else {
    report(event, "Error", "", message);
  }
}

// A rank that gets no processor looks stopped to the others. This shows when that was so.
void report_stalls(const std::stop_token& token) {
  for (double last = now(); !token.stop_requested();) {
    std::this_thread::sleep_for(20ms);
    const double previous = std::exchange(last, now());
    if (const double delay = last - previous - 0.02; delay > 0.03) report("stalled", delay);
  }
}

class Commands {
 public:
  static constexpr int kLeave = INT_MAX;

  int ping = 0;
  int newcomers = 0;
  std::string store;
  bool is_hurried = false;

  void read(int timeout_ms) {
    pollfd input{STDIN_FILENO, POLLIN, 0};
    for (; ping != kLeave && ::poll(&input, 1, timeout_ms) > 0; timeout_ms = 0) {
      char letter = 0;
      if (::read(STDIN_FILENO, &letter, 1) != 1) {
        ping = kLeave;
      } else if (letter == '\n') {
        execute(std::exchange(line_, {}));
      } else {
        line_ += letter;
      }
    }
  }

  // False if the input ends first.
  bool await_go() {
    while (!may_go_ && ping != kLeave) read(-1);
    return std::exchange(may_go_, false);
  }

 private:
  void execute(const std::string& line) {
    if (line == "go") may_go_ = true;
    if (line == "hurry") is_hurried = true;
    if (line.starts_with("ping ")) ping = std::stoi(line.substr(5));
    if (line.starts_with("grow ")) newcomers = std::stoi(line.substr(5));
    if (line.starts_with("store ")) store = line.substr(6);
  }

  std::string line_;
  bool may_go_ = false;
};

class ChaosRank {
 public:
  void run() {
    report("ready");
    if (!commands_.await_go() || !(is_newcomer_ ? join() : start())) return;
    while (!run_until_leaving() && shrink()) batch_.check_reclaimed_buffers();
  }

 private:
  void enter(Communicator comm) {
    comm_ = std::move(comm);
    entry_time_ = now();
  }

  bool start() try {
    enter(Communicator::from_environment());
    return true;
  } catch (const Error& error) {
    report_error("unstarted", error);
    commands_.await_go();
    return false;
  }

  // False if this rank is to leave without a group.
  bool join() {
    for (; commands_.ping != Commands::kLeave; commands_.read(0)) {
      try {
        report("joining");
        enter(Communicator::join({.store = commands_.store}));
        report("admitted");
        return true;
      } catch (const Error& error) {
        report_error("unadmitted", error);
      }
    }
    return false;
  }

  // If an error has failed the communicator, the next call throws it again.
  void grow(int count) try {
    report("growing");
    const double begun = now();
    enter(comm_->grow(count, {.timeout = timeout_of_growing_, .store = commands_.store}));
    report("grown", now() - begun);
  } catch (const Error& error) {
    report_error("ungrown", error);
  }

  // Members are named by the numbers of their processes. Together with the time at which each
  // member has entered the group, that tells any two groups apart.
  std::string report_group() {
    std::vector<int> members(comm_->size());
    std::vector<double> entry_times(comm_->size());
    comm_->allgather(std::span(&number_, 1), std::span(members));
    comm_->allgather(std::span(&entry_time_, 1), std::span(entry_times));
    report("joined", comm_->rank(), spaced(members), spaced(entry_times));
    return spaced(members);
  }

  // Returns how many newcomers the group is to take in, or 0 if it is to leave.
  int run_batches() {
    std::mt19937_64 seeds(seed_ ^ std::hash<std::string>()(report_group()));
    for (int confirmed = 0; confirmed != Commands::kLeave;) {
      commands_.read(commands_.is_hurried ? 0 : 50);
      batch_.run(*comm_, seeds());
      std::array heard{commands_.ping, commands_.newcomers};
      comm_->allreduce(std::span(heard), ReduceOp::min);
      const auto [ping, newcomers] = heard;
      if (newcomers > 0) return std::exchange(commands_.newcomers, 0);
      if (std::exchange(confirmed, ping) != ping) report("confirmed", ping);
    }
    return 0;
  }

  // False after an error.
  bool run_until_leaving() try {
    while (const int newcomers = run_batches()) grow(newcomers);
    return true;
  } catch (const Error& error) {
    report_error("failed", error);
    batch_.reclaim_buffers();
    commands_.read(0);
    commands_.is_hurried = false;
    commands_.newcomers = 0;
    return false;
  }

  // False if this rank is to leave without a group.
  bool shrink() {
    do {
      try {
        const double begun = now();
        enter(comm_->shrink());
        report("shrunk", now() - begun);
        return true;
      } catch (const Error& error) {
        report_error("refused", error);
      }
    } while (commands_.await_go());
    return false;
  }

  const std::uint64_t seed_ = std::stoull(variable("CHAOS_SEED"));
  const int number_ = std::stoi(variable("RANK"));
  const bool is_newcomer_ = number_ >= std::stoi(variable("WORLD_SIZE"));
  const std::chrono::milliseconds timeout_of_growing_{std::stoi(variable("CHAOS_GROW_MS"))};
  Commands commands_;
  Batch batch_{variable("CHAOS_MEMORY") == "device" ? Memory::device : Memory::host};
  std::optional<Communicator> comm_;
  double entry_time_ = 0;
};

}  // namespace
}  // namespace gloo_rocm::chaos

int main() try {
  const std::jthread watch(gloo_rocm::chaos::report_stalls);
  gloo_rocm::chaos::ChaosRank().run();
} catch (const gloo_rocm::chaos::WrongResult& wrong) {
  gloo_rocm::chaos::report("wrong", wrong.what());
  return 1;
}
