#include "support/log.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "support/names.h"
#include "support/parse.h"

namespace gloo_rocm {

std::atomic<LogLevel> log_level = LogLevel::off;

namespace {

// Held while the callback runs. Recursive, since the callback may change the level or itself.
std::recursive_mutex log_mutex;
bool is_level_fixed = false;

// Not destroyed at exit, when threads may still log. The callback is replaced by a single write of
// this pointer, so a forked child never finds it half changed.
std::shared_ptr<LogCallback>* log_callback = nullptr;

// The thread that holds log_mutex may not exist in a forked child. Locking the mutex before the
// fork instead would make fork() wait for the user's callback.
[[gnu::constructor]] void register_log_fork_handler() {
  ::pthread_atfork(nullptr, nullptr, [] { std::construct_at(&log_mutex); });
}

// "2026-03-01T09:30:00.123456Z". Local time would take a lock that a child may inherit held.
std::string time_of_day() {
  using std::chrono::floor;
  const auto now = floor<std::chrono::microseconds>(std::chrono::system_clock::now());
  const auto midnight = floor<std::chrono::days>(now);
  const std::chrono::year_month_day date(midnight);
  const std::chrono::hh_mm_ss time(now - midnight);
  const auto padded = [](auto number, std::size_t width) {
    const std::string digits = concat(number);
    return std::string(width - digits.size(), '0') + digits;
  };
  return concat(static_cast<int>(date.year()), "-", padded(static_cast<unsigned>(date.month()), 2),
                "-", padded(static_cast<unsigned>(date.day()), 2), "T",
                padded(time.hours().count(), 2), ":", padded(time.minutes().count(), 2), ":",
                padded(time.seconds().count(), 2), ".", padded(time.subseconds().count(), 6), "Z");
}

// One write, so that ranks which share a terminal or a pipe do not cut into each other's lines.
void print(LogLevel level, std::string_view message) {
  std::string line =
      concat(time_of_day(), " gloo_rocm[", ::getpid(), "] ", name_of(level), ": ", message);
  // Messages quote text from peers, which must not forge a log line or control the terminal.
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  line += '\n';
  while (::write(STDERR_FILENO, line.data(), line.size()) < 0 && errno == EINTR) {
  }
}

}  // namespace

void write_log(LogLevel level, std::string_view message) {
  const std::lock_guard lock(log_mutex);
  if (log_callback == nullptr) return print(level, message);
  const std::shared_ptr<LogCallback> running = *log_callback;
  (*running)(level, message);
}

void read_log_level() {
  const std::lock_guard lock(log_mutex);
  if (is_level_fixed) return;
  log_level = parse_enum<LogLevel>("GLOO_ROCM_LOG", read_variable("GLOO_ROCM_LOG").value_or("off"));
}

void fix_log_level(LogLevel level) {
  const std::lock_guard lock(log_mutex);
  is_level_fixed = true;
  log_level = level;
}

void redirect_log(LogCallback callback) {
  std::unique_ptr<std::shared_ptr<LogCallback>> other;
  if (callback) {
    other = std::make_unique<std::shared_ptr<LogCallback>>(
        std::make_shared<LogCallback>(std::move(callback)));
  }
  const std::lock_guard lock(log_mutex);
  other.reset(std::exchange(log_callback, other.release()));
}

}  // namespace gloo_rocm
