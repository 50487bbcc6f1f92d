#include "benchmarks/links/pair.h"

#include <algorithm>
#include <thread>
#include <vector>

#include "benchmarks/links/faults.h"
#include "benchmarks/links/tcp_counters.h"

namespace gloo_rocm::bench {

namespace {

using Duration = std::chrono::duration<double>;

class Stopwatch {
 public:
  Duration elapsed() const { return std::chrono::steady_clock::now() - start_; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// What the sender announces before it sends `count` messages of `bytes` each.
struct Step {
  enum class Kind : std::uint8_t {
    end,
    ping_pong,  // The receiver answers each message with one of its own.
    stream,     // The receiver confirms the step when it has all messages.
  };

  Kind kind = Kind::end;
  std::uint64_t bytes = 0;
  std::uint64_t count = 0;
};

void announce(Pairing& pairing, const Step& step) {
  std::uint64_t words[] = {static_cast<std::uint64_t>(step.kind), step.bytes, step.count};
  pairing.send({words, std::size(words), DataType::uint64});
}

Step await_step(Pairing& pairing) {
  std::uint64_t words[3] = {};
  pairing.recv({words, std::size(words), DataType::uint64});
  return {static_cast<Step::Kind>(words[0]), words[1], words[2]};
}

// A send may return while its data is still in a socket's buffer, so the time runs until the
// receiver has confirmed the last message.
Duration time_stream(const PairEnd& end, std::uint64_t bytes, std::uint64_t count) {
  const Buffer message = message_buffers(end.memory, bytes).front();
  const Stopwatch stopwatch;
  announce(end.pairing, {Step::Kind::stream, bytes, count});
  for (std::uint64_t sent = 0; sent < count; ++sent) end.pairing.send(message);
  await_step(end.pairing);
  return stopwatch.elapsed();
}

double measure_latency(const PairEnd& end) {
  constexpr std::uint64_t kSeries = 8;
  constexpr std::size_t kMostTrips = 400;
  const std::uint64_t bytes = std::min<std::uint64_t>(8, end.largest_message);
  const std::vector<Buffer> buffers = message_buffers(end.memory, bytes);
  std::vector<double> microseconds;
  const Stopwatch total;
  do {
    announce(end.pairing, {Step::Kind::ping_pong, bytes, kSeries});
    for (std::uint64_t trip = 0; trip < kSeries; ++trip) {
      const Stopwatch stopwatch;
      end.pairing.send(buffers.front());
      end.pairing.recv(buffers.back());
      microseconds.push_back(stopwatch.elapsed().count() * 1e6 / 2);
    }
  } while (microseconds.size() < kMostTrips && total.elapsed() < end.time / 4);
  return median_of(microseconds);
}

struct Throughput {
  double bandwidth = 0;
  std::uint64_t bytes = 0;  // All that were sent.
};

// A step starts small and doubles while it is short, so a slow link never gets more data than it
// can carry in time. Only the steps of the final length count. The shorter ones open TCP's window
// and use up the burst that a rate limiter allows.
Throughput measure_bandwidth(const PairEnd& end) {
  constexpr std::size_t kFewestSteps = 3;
  std::uint64_t bytes = std::min<std::uint64_t>(16 << 10, end.largest_message);
  std::uint64_t count = 1;
  std::uint64_t sent = 0;
  std::vector<double> rates;
  const Stopwatch total;
  while (rates.size() < kFewestSteps || total.elapsed() < end.time) {
    const Duration time = time_stream(end, bytes, count);
    sent += bytes * count;
    rates.push_back(static_cast<double>(bytes * count) / time.count() / 1e9);
    if (time > end.time / 16 || total.elapsed() > 5 * end.time) continue;
    rates.clear();
    if (bytes == end.largest_message) count *= 2;
    bytes = std::min(2 * bytes, end.largest_message);
  }
  return {median_of(rates), sent};
}

// A rate limiter drops only what exceeds its rate, whereas a bad cable drops packets at any rate.
// These steps have no messages, and make a few Mbit/s. A loss holds up its step for 200 ms, which
// tells it from a loss on another connection of the host.
bool loses_at_low_rate(const PairEnd& end) {
  constexpr int kMostSteps = 500;
  constexpr std::chrono::microseconds kPause(250);
  constexpr std::chrono::milliseconds kHeldUp(150);
  const std::int64_t before = read_tcp_counters().lost;
  const Stopwatch total;
  for (int step = 0; step < kMostSteps && total.elapsed() < 5 * end.time; ++step) {
    std::this_thread::sleep_for(kPause);
    if (time_stream(end, 0, 0) > kHeldUp && read_tcp_counters().lost > before) return true;
  }
  return false;
}

}  // namespace

std::vector<Buffer> message_buffers(const Memory& memory, std::uint64_t bytes) {
  return memory.buffers({.bytes = bytes, .type = DataType::uint8, .in_place = false});
}

Link measure_link(const PairEnd& end) {
  // The first messages make the connections.
  time_stream(end, 1, 1);
  Link link{.latency = measure_latency(end), .measurements = 1};

  const TcpCounters before = end.counts_loss ? read_tcp_counters() : TcpCounters{};
  const Throughput throughput = measure_bandwidth(end);
  const TcpCounters after = end.counts_loss ? read_tcp_counters() : TcpCounters{};
  link.bandwidth = throughput.bandwidth;

  // Too few segments to have carried the data are other traffic, beside RDMA.
  constexpr std::int64_t kLargestSegment = 64 << 10;
  const std::int64_t segments = after.sent - before.sent;
  const std::int64_t lost = std::max<std::int64_t>(after.lost - before.lost, 0);
  // A few segments may all pass even a lossy link.
  const bool says_anything = lost > 0 || static_cast<double>(segments) * kLossy >= 1;
  if (says_anything && segments * kLargestSegment >= static_cast<std::int64_t>(throughput.bytes)) {
    link.loss = static_cast<double>(lost) / static_cast<double>(segments + lost);
    if (*link.loss >= kLossy && loses_at_low_rate(end)) link.losses_at_low_rate = 1;
  }
  announce(end.pairing, {});
  return link;
}

std::uint64_t serve_link(const PairEnd& end) {
  std::uint64_t largest = 0;
  for (Step step; (step = await_step(end.pairing)).kind != Step::Kind::end;) {
    if (step.bytes > end.largest_message) {
      throw InvalidArgument("--links: the ranks differ in --sizes. Give all ranks the same flags.");
    }
    const std::vector<Buffer> buffers = message_buffers(end.memory, step.bytes);
    for (std::uint64_t received = 0; received < step.count; ++received) {
      end.pairing.recv(buffers.back());
      if (step.kind == Step::Kind::ping_pong) end.pairing.send(buffers.front());
    }
    if (step.kind == Step::Kind::stream) announce(end.pairing, step);
    largest = std::max(largest, step.bytes);
  }
  return largest;
}

}  // namespace gloo_rocm::bench
