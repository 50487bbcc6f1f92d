// One rank of the chaos run. It runs batches of calls, and after an error shrinks and goes on.
//
// It reads these commands on its input, and leaves with its group once that ends:
//   go        start the group, or try again to shrink it
//   hurry     stop resting between batches, until the next error
//   ping N    say "confirmed N" once the whole group has run a batch after hearing this
//
// Each line of its output is an event: the monotonic time, a word, and details, between tabs.

#include <poll.h>
#include <unistd.h>

#include <algorithm>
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

std::string spaced(const std::vector<int>& numbers) {
  std::string text;
  for (const int number : numbers) text += std::to_string(number) + " ";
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
  }

  std::string line_;
  bool may_go_ = false;
};

class ChaosRank {
 public:
  explicit ChaosRank(std::uint64_t seed) : seed_(seed) {}

  void run() {
    report("ready");
    if (!commands_.await_go() || !start()) return;
    while (!run_batches() && shrink()) batch_.check_reclaimed_buffers();
  }

 private:
  bool start() try {
    comm_ = Communicator::from_environment();
    first_rank_ = comm_->rank();
    return true;
  } catch (const Error& error) {
    report_error("unstarted", error);
    commands_.await_go();
    return false;
  }

  // Reports the group. Members are named by their ranks in the original job. Together with how
  // often each member has shrunk, that tells any two groups apart.
  std::string report_group() {
    std::vector<int> members(comm_->size());
    std::vector<int> shrinks(comm_->size());
    comm_->allgather(std::span(&first_rank_, 1), std::span(members));
    comm_->allgather(std::span(&shrinks_, 1), std::span(shrinks));
    report("joined", comm_->rank(), spaced(members), spaced(shrinks));
    return spaced(members) + spaced(shrinks);
  }

  // False after an error.
  bool run_batches() try {
    std::mt19937_64 seeds(seed_ ^ std::hash<std::string>()(report_group()));
    for (int confirmed = 0; confirmed != Commands::kLeave;) {
      commands_.read(commands_.is_hurried ? 0 : 50);
      batch_.run(*comm_, seeds());
      int ping = commands_.ping;
      comm_->allreduce(std::span(&ping, 1), ReduceOp::min);
      if (std::exchange(confirmed, ping) != ping) report("confirmed", ping);
    }
    return true;
  } catch (const Error& error) {
    report_error("failed", error);
    batch_.reclaim_buffers();
    commands_.read(0);
    commands_.is_hurried = false;
    return false;
  }

  // False if this rank is to leave without a group.
  bool shrink() {
    do {
      try {
        const double begun = now();
        comm_ = comm_->shrink();
        ++shrinks_;
        report("shrunk", now() - begun);
        return true;
      } catch (const Error& error) {
        report_error("refused", error);
      }
    } while (commands_.await_go());
    return false;
  }

  const std::uint64_t seed_;
  Commands commands_;
  Batch batch_;
  std::optional<Communicator> comm_;
  int first_rank_ = 0;
  int shrinks_ = 0;
};

}  // namespace
}  // namespace gloo_rocm::chaos

int main() try {
  const char* seed = std::getenv("CHAOS_SEED");
  const std::jthread watch(gloo_rocm::chaos::report_stalls);
  gloo_rocm::chaos::ChaosRank(seed != nullptr ? std::stoull(seed) : 0).run();
} catch (const gloo_rocm::chaos::WrongResult& wrong) {
  gloo_rocm::chaos::report("wrong", wrong.what());
  return 1;
}
