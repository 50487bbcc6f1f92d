#include "benchmarks/meter.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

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

Pattern inverted(Pattern pattern) {
  for (std::byte& byte : pattern) byte = ~byte;
  return pattern;
}

}  // namespace

Meter::Meter(Group& group, const Effort& effort, Memory input, Memory output)
    : group_(group),
      effort_(effort),
      input_(std::move(input)),
      output_(std::move(output)),
      microseconds_(std::max(effort.warmup, effort.iterations.value_or(kMostCalls))) {}

Row Meter::measure(const Workload& work) {
  const Call call = group_.prepare(work, input_.buffer(work), output_.buffer(work));
  time_calls(work, call, effort_.warmup);
  const std::uint64_t iterations = time_calls(work, call, effort_.iterations);
  const Times own = summarize(std::span(microseconds_).first(iterations));

  const bool checks = effort_.check && method_.promise != Promise::nothing;
  const std::uint64_t wrong = checks ? count_wrong(work, call, method_.promise) : 0;

  std::array worst{own.median, own.p99, own.mean, static_cast<double>(wrong)};
  group_.take_max(worst);
  const auto [median, p99, mean, most_wrong] = worst;
  Row row{work,
          method_.algorithm,
          iterations,
          {median, p99, mean},
          bandwidth(work, group_.size(), mean),
          std::nullopt};
  // A library that gets results wrong cannot be relied on to carry the news.
  if (checks) row.wrong = std::max(wrong, static_cast<std::uint64_t>(most_wrong));
  return row;
}

// Runs batches of calls, each on fresh data, and returns the number of calls.
std::uint64_t Meter::time_calls(const Workload& work, const Call& call,
                                std::optional<std::uint64_t> iterations) {
  const Pattern data = timed_input(work, group_.rank());
  const Clock::time_point start = Clock::now();
  std::uint64_t done = 0;
  while (done != iterations) {
    input_.fill(work, data);
    // This is the barrier, and it makes all ranks choose the same batch.
    const Seconds spent(group_.max(Seconds(Clock::now() - start).count()));
    const std::uint64_t wanted =
        iterations ? *iterations - done : calls_that_fit(effort_.time, done, spent);
    if (wanted == 0) break;
    const std::uint64_t batch = std::min(wanted, calls_per_fill(work, group_.size()));
    time_back_to_back(call, std::span(microseconds_).subspan(done, batch));
    method_ = group_.last_method();
    done += batch;
  }
  return done;
}

std::uint64_t Meter::count_wrong(const Workload& work, const Call& call, Promise promise) {
  const Pattern input = checked_input(work, promise, group_.rank(), group_.size());
  const Pattern expected = expected_output(work, promise, group_.size());
  // An element that the call leaves out must not be right by chance.
  output_.fill(work, inverted(expected));
  const bool has_input = work.reduces() || group_.rank() == work.root;
  if (has_input) input_.fill(work, input);
  group_.max(0);
  call();
  const bool keeps_input = has_input && !work.in_place;
  return output_.count_wrong(work, expected) + (keeps_input ? input_.count_wrong(work, input) : 0);
}

}  // namespace gloo_rocm::bench
