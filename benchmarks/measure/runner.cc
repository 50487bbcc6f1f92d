#include "benchmarks/measure/runner.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <utility>

#include "benchmarks/check/check.h"
#include "benchmarks/check/pattern.h"
#include "benchmarks/measure/queued_calls.h"

namespace gloo_rocm::bench {

namespace {

double bus_factor(Collective call, double ranks) {
  const double others = (ranks - 1) / ranks;
  if (plain_form(call) == Collective::allreduce) return 2 * others;
  return takes_shares(call) ? others : 1;
}

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// The bounds on the number of calls when a time is given instead.
constexpr std::uint64_t kMinCalls = 5;
constexpr std::uint64_t kMaxCalls = 1'000'000;

constexpr std::size_t kFiguresPerRank = 3;

// How many calls to add to the `done` that took `spent`. An early estimate is rough, so the calls
// grow at most fivefold in a series.
std::uint64_t calls_that_fit(Seconds time, std::uint64_t done, Seconds spent) {
  if (done < kMinCalls) return kMinCalls - done;
  const double calls = static_cast<double>(done) * std::clamp((time - spent) / spent, 0.0, 4.0);
  return std::min(static_cast<std::uint64_t>(calls), kMaxCalls - done);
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

// A batch of queued calls starts on an idle GPU, so all ranks must start it together.
void time_after_barriers(Backend& backend, const std::function<void()>& batch,
                         std::span<float> microseconds) {
  for (float& time : microseconds) {
    backend.barrier();
    time_back_to_back(batch, {&time, 1});
  }
}

// One sample may cover several calls or messages, or both directions of a ping-pong.
Times per_call(Times times, const Workload& work) {
  const double each = work.collective == Collective::ping_pong ? 2 : work.messages;
  const double calls = each * work.calls_at_once() * work.calls_in_turn();
  return {times.median / calls, times.p99 / calls, times.mean / calls};
}

// `figures` holds the median, the p99 and the mean of each rank in turn.
void add_times(Row& row, std::span<const double> figures, bool keeps_each) {
  Times& worst = row.times;
  for (std::size_t at = 0; at < figures.size(); at += kFiguresPerRank) {
    const Times times{figures[at], figures[at + 1], figures[at + 2]};
    if (times.mean > worst.mean) row.slowest_rank = static_cast<int>(at / kFiguresPerRank);
    worst = {std::max(worst.median, times.median), std::max(worst.p99, times.p99),
             std::max(worst.mean, times.mean)};
    if (keeps_each) row.rank_times.push_back(times);
  }
}

}  // namespace

Times summarize(std::span<float> microseconds) {
  std::ranges::sort(microseconds);
  const std::size_t count = microseconds.size();
  const double total = std::accumulate(microseconds.begin(), microseconds.end(), 0.0);
  return {.median = std::midpoint<double>(microseconds[(count - 1) / 2], microseconds[count / 2]),
          .p99 = microseconds[count - 1 - (count / 100)],
          .mean = total / static_cast<double>(count)};
}

Bandwidth bandwidth(const Workload& work, double microseconds) {
  if (microseconds <= 0) return {};
  const double algorithm = static_cast<double>(work.bytes) / microseconds / 1e3;
  return {.algorithm = algorithm, .bus = algorithm * bus_factor(work.collective, work.ranks)};
}

Runner::Runner(Backend& backend, const RunLength& length, Memory memory)
    : backend_(backend),
      length_(length),
      memory_(std::move(memory)),
      microseconds_(std::max(length.warmup, length.iterations.value_or(kMaxCalls))) {}

Row Runner::measure(Workload work) {
  // The data cannot be refilled within a batch.
  work.batch = static_cast<int>(std::min<std::uint64_t>(work.batch, calls_per_fill(work)));
  const std::vector<Operands> operands = lay_out(work, backend_.rank(), memory_.buffers(work));
  std::optional<QueuedCalls> queued;
  if (work.is_enqueued) {
    algorithm_ = queued.emplace(backend_, memory_, work, operands).algorithm();
  }
  const Call call = queued ? [&] { queued->run_one(); } : backend_.prepare(work, operands);
  const Call timed = queued ? [&] { queued->run_batch(); } : call;

  time_calls(work, operands, timed, length_.warmup);
  const std::uint64_t iterations = time_calls(work, operands, timed, length_.iterations);
  const Times own = per_call(summarize(std::span(microseconds_).first(iterations)), work);
  std::vector<float> queueing = queued ? queued->time_queueing() : std::vector<float>();
  const double own_queue_time = queueing.empty() ? -1 : summarize(queueing).median;

  const bool checks = length_.check && algorithm_.guarantee != Guarantee::nothing;
  const std::uint64_t wrong =
      checks ? check_call(backend_, memory_, work, algorithm_.guarantee, operands, call) : 0;

  // Each rank's times have their own place, so the maximum gathers them.
  std::vector<double> figures{static_cast<double>(wrong), own_queue_time};
  figures.resize(2 + (kFiguresPerRank * backend_.size()));
  const std::span times = std::span(figures).subspan(2);
  std::ranges::copy(std::array{own.median, own.p99, own.mean},
                    &times[kFiguresPerRank * backend_.rank()]);
  backend_.allreduce_max(figures);
  const double most_wrong = figures[0];
  const double queue_time = figures[1];
  Row row{work, algorithm_.algorithm, iterations, {}, {}, std::nullopt};
  add_times(row, times, backend_.rank() == 0);
  row.bandwidth = bandwidth(work, row.times.mean);
  // A library that gets results wrong cannot be relied on to reduce the count of wrong elements.
  if (checks) row.wrong = std::max(wrong, static_cast<std::uint64_t>(most_wrong));
  if (queue_time >= 0) row.queue_time = queue_time;
  return row;
}

// Runs series of iterations, each series on fresh data, and returns the number of iterations.
std::uint64_t Runner::time_calls(const Workload& work, std::span<const Operands> operands,
                                 const Call& call, std::optional<std::uint64_t> iterations) {
  const Pattern data = timed_input(work, backend_.rank());
  const std::uint64_t per_fill = calls_per_fill(work) / work.calls_in_turn();
  const Call with_barrier = [&] {
    call();
    algorithm_ = backend_.last_algorithm();
    backend_.barrier();
  };
  const Clock::time_point start = Clock::now();
  std::uint64_t done = 0;
  while (done != iterations) {
    for (const Operands& each : operands) {
      for (const Segment& segment : each.inputs) memory_.fill(segment.buffer, data);
    }
    // The maximum serves as a barrier, and makes all ranks choose the same length.
    const Seconds spent(backend_.max(Seconds(Clock::now() - start).count()));
    const std::uint64_t wanted =
        iterations ? *iterations - done : calls_that_fit(length_.time, done, spent);
    if (wanted == 0) break;
    const std::span series = std::span(microseconds_).subspan(done, std::min(wanted, per_fill));
    if (work.is_enqueued) {
      time_after_barriers(backend_, call, series);
    } else if (work.has_barrier_after) {
      time_back_to_back(with_barrier, series);
    } else {
      time_back_to_back(call, series);
      algorithm_ = backend_.last_algorithm();
    }
    // Every rank's calls must have ended before any rank refills its device memory.
    if (memory_.gpu()) backend_.barrier();
    done += series.size();
  }
  return done;
}

}  // namespace gloo_rocm::bench
