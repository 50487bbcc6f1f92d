// Times Gloo's API as frameworks call it, on Gloo or on the compatibility library. The process is
// one rank. Rank 0 prints the median microseconds per call for each size, and a wrong result ends
// the program. benchmarks/compare_compat.py starts the ranks.
#include <gloo/allreduce.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <iostream>
#include <mutex>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr const char* kUsage = R"(Arguments: PATTERN RANK RANKS DIRECTORY SECONDS BYTES...
  same_tag   an in-place sum with the tag 0, as in Horovod and XLA
  new_tag    a new tag for each call, from one thread
  workers    the same from two workers that share a queue, as in PyTorch; each call is waited for
  buckets    the same, but a whole batch is queued before the wait, as in DistributedDataParallel
  ping_pong  a round trip between two ranks, with a new unbound buffer for each message)";

using Clock = std::chrono::steady_clock;
using Data = std::vector<float>;

class Workers {
 public:
  void submit(std::function<void()> job) {
    {
      const std::lock_guard lock(mutex_);
      jobs_.push_back(std::move(job));
      ++unfinished_;
    }
    has_job_.notify_one();
  }

  void drain() {
    std::unique_lock lock(mutex_);
    is_idle_.wait(lock, [this] { return unfinished_ == 0; });
  }

  Workers() = default;
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() {
    for (int worker = 0; worker < 2; ++worker) submit(nullptr);
  }

 private:
  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      has_job_.wait(lock, [this] { return !jobs_.empty(); });
      const std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      if (!job) return;
      lock.unlock();
      job();
      lock.lock();
      if (--unfinished_ == 0) is_idle_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable has_job_;
  std::condition_variable is_idle_;
  std::deque<std::function<void()>> jobs_;
  int unfinished_ = 0;
  std::jthread first_{[this] { serve(); }};
  std::jthread second_{[this] { serve(); }};
};

class Rank {
 public:
  Rank(std::string pattern, int rank, int size, const std::string& directory)
      : pattern_(std::move(pattern)),
        context_(std::make_shared<gloo::rendezvous::Context>(rank, size)) {
    if (pattern_ == "ping_pong" && size != 2)
      throw std::invalid_argument("ping_pong needs 2 ranks");
    gloo::rendezvous::FileStore store(directory);
    auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
    context_->connectFullMesh(store, device);
  }

  // Each call of a batch has a buffer of its own, so every result is checked.
  double median_time(std::size_t bytes, std::chrono::duration<double> length) {
    std::vector<Data> batch(std::clamp<std::size_t>((8 << 20) / bytes, 2, 50));
    for (Data& data : batch) data.resize(bytes / sizeof(float));
    std::vector<double> times;
    for (const Clock::time_point first = Clock::now();;) {
      for (Data& data : batch) fill(data);
      float ranks_going_on = times.size() < 4 || Clock::now() - first < length ? 1 : 0;
      sum({&ranks_going_on, 1}, next_tag());
      if (ranks_going_on == 0) break;
      const Clock::time_point start = Clock::now();
      for (Data& data : batch) call(data);
      workers_.drain();
      times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
      for (const Data& data : batch) check(data);
    }
    times.erase(times.begin());  // The warm-up.
    std::ranges::sort(times);
    return times[times.size() / 2] / static_cast<double>(batch.size());
  }

 private:
  std::uint32_t next_tag() { return pattern_ == "same_tag" ? 0 : ++last_tag_; }

  void fill(Data& data) const {
    for (std::size_t i = 0; i < data.size(); ++i)
      data[i] = static_cast<float>(1 + i % 251 + context_->rank);
  }

  // In a ping-pong, rank 1 echoes what it has received, so both end with the data of rank 0.
  void check(const Data& data) const {
    const std::size_t terms = pattern_ == "ping_pong" ? 1 : context_->size;
    const std::size_t sum_of_ranks = terms * (terms - 1) / 2;
    for (std::size_t i = 0; i < data.size(); ++i) {
      if (data[i] != static_cast<float>((1 + i % 251) * terms + sum_of_ranks))
        throw std::runtime_error("a result is wrong");
    }
  }

  void call(Data& data) {
    if (pattern_ == "ping_pong") return ping_pong(data);
    const std::uint32_t tag = next_tag();
    if (pattern_ == "same_tag" || pattern_ == "new_tag") return sum(data, tag);
    if (pattern_ != "workers" && pattern_ != "buckets") throw std::invalid_argument(kUsage);
    workers_.submit([this, &data, tag] { sum(data, tag); });
    if (pattern_ == "workers") workers_.drain();
  }

  void sum(std::span<float> data, std::uint32_t tag) const {
    using Function = void (*)(void*, const void*, const void*, std::size_t);
    gloo::AllreduceOptions options(context_);
    options.setOutput(data.data(), data.size());
    options.setReduceFunction(static_cast<Function>(gloo::sum<float>));
    options.setTag(tag);
    gloo::allreduce(options);
  }

  void ping_pong(Data& data) const {
    const int peer = 1 - context_->rank;
    for (const int sender : {0, 1}) {
      const auto buffer = context_->createUnboundBuffer(data.data(), data.size() * sizeof(float));
      if (sender == peer) {
        data.front() = data.back() = 0;
        buffer->recv(peer, /*slot=*/0);
        buffer->waitRecv();
      } else {
        buffer->send(peer, /*slot=*/0);
        buffer->waitSend();
      }
    }
  }

  const std::string pattern_;
  const std::shared_ptr<gloo::rendezvous::Context> context_;
  std::uint32_t last_tag_ = 0;
  Workers workers_;
};

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 6) throw std::invalid_argument(kUsage);
  const int number = std::stoi(words[1]);
  Rank rank(words[0], number, std::stoi(words[2]), words[3]);
  const std::chrono::duration<double> length(std::stod(words[4]));
  for (const std::string& bytes : std::span(words).subspan(5)) {
    const double time = rank.median_time(std::max(std::stoul(bytes), 4UL), length);
    if (number == 0) std::cout << time << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
