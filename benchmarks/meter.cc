#include "benchmarks/meter.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "benchmarks/check.h"
#include "benchmarks/pattern.h"

namespace gloo_rocm::bench {

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// The bounds on the number of calls when a time is given instead.
constexpr std::uint64_t kFewestCalls = 5;
constexpr std::uint64_t kMostCalls = 1'000'000;

// How many calls to add to the `done` that took `spent`. An early estimate is not trusted far.
std::uint64_t calls_that_fit(Seconds time, std::uint64_t done, Seconds spent) {
  if (done < kFewestCalls) return kFewestCalls - done;
  const double calls = static_cast<double>(done) * std::clamp((time - spent) / spent, 0.0, 4.0);
  return std::min(static_cast<std::uint64_t>(calls), kMostCalls - done);
}

// One reading of the clock ends a call and starts the next, so no time goes uncounted.
void time_back_to_back(const std::function<void()>& call, std::span<float> microseconds) {
  Clock::time_point before = Clock::now();
  for (float& time : microseconds) {
    call();
    const Clock::time_point after = Clock::now();
    time = std::chrono::duration<float, std::micro>(after - before).count();
    before = after;
  }
}

// What was timed as one is several calls or messages, or a ping-pong's way there and back.
Times per_call(Times times, const Workload& work) {
  const double each = work.collective == Collective::ping_pong ? 2 : work.messages;
  const double calls = each * work.calls_at_once();
  return {times.median / calls, times.p99 / calls, times.mean / calls};
}

}  // namespace

Meter::Meter(Group& group, const Effort& effort, Memory memory)
    : group_(group),
      effort_(effort),
      memory_(std::move(memory)),
      microseconds_(std::max(effort.warmup, effort.iterations.value_or(kMostCalls))) {}

Row Meter::measure(const Workload& work) {
  const std::vector<Operands> operands = lay_out(work, group_.rank(), memory_.buffers(work));
  const Call call = group_.prepare(work, operands);
  time_calls(work, operands, call, effort_.warmup);
  const std::uint64_t iterations = time_calls(work, operands, call, effort_.iterations);
  const Times own = per_call(summarize(std::span(microseconds_).first(iterations)), work);

  const bool checks = effort_.check && method_.promise != Promise::nothing;
  const std::uint64_t wrong =
      checks ? check_call(group_, memory_, work, method_.promise, operands, call) : 0;

  std::array worst{own.median, own.p99, own.mean, static_cast<double>(wrong)};
  group_.take_max(worst);
  const auto [median, p99, mean, most_wrong] = worst;
  Row row{work,        method_.algorithm, iterations, {median, p99, mean}, bandwidth(work, mean),
          std::nullopt};
  // A library that gets results wrong cannot be relied on to carry the news.
  if (checks) row.wrong = std::max(wrong, static_cast<std::uint64_t>(most_wrong));
  return row;
}

// Runs batches of calls, each on fresh data, and returns the number of calls.
std::uint64_t Meter::time_calls(const Workload& work, std::span<const Operands> operands,
                                const Call& call, std::optional<std::uint64_t> iterations) {
  const Pattern data = timed_input(work, group_.rank());
  const Call in_step = [&] {
    call();
    method_ = group_.last_method();
    group_.max(0);
  };
  const Clock::time_point start = Clock::now();
  std::uint64_t done = 0;
  while (done != iterations) {
    for (const Operands& one : operands) {
      for (const Piece& piece : one.given) memory_.fill(piece.buffer, data);
    }
    // This is the barrier, and it makes all ranks choose the same batch.
    const Seconds spent(group_.max(Seconds(Clock::now() - start).count()));
    const std::uint64_t wanted =
        iterations ? *iterations - done : calls_that_fit(effort_.time, done, spent);
    if (wanted == 0) break;
    const std::uint64_t batch = std::min(wanted, calls_per_fill(work));
    time_back_to_back(work.is_in_step ? in_step : call,
                      std::span(microseconds_).subspan(done, batch));
    if (!work.is_in_step) method_ = group_.last_method();
    done += batch;
  }
  return done;
}

}  // namespace gloo_rocm::bench
