// Runs a test's body on every rank of a group of threads, with only what every Gloo has.
#pragma once

#include <gloo/common/error.h>
#include <gloo/common/logging.h>
#include <gloo/config.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/hash_store.h>
#include <gloo/transport/tcp/device.h>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>

namespace gloo_test {

using namespace std::chrono_literals;
using testing::HasSubstr;

using Context = std::shared_ptr<gloo::Context>;
using Device = std::shared_ptr<gloo::transport::Device>;
using Combine = void (*)(void*, const void*, const void*, std::size_t);

/// Lets threads wait for each other without the library.
class Gate {
 public:
  explicit Gate(int threads) : missing_(threads) {}

  void pass() {
    std::unique_lock<std::mutex> lock(mutex_);
    --missing_;
    is_open_.notify_all();
    is_open_.wait(lock, [this] { return missing_ <= 0; });
  }

 private:
  int missing_;
  std::mutex mutex_;
  std::condition_variable is_open_;
};

/// An exception fails the test.
inline void run_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&body, index] {
      try {
        body(index);
      } catch (const std::exception& error) {
        ADD_FAILURE() << "thread " << index << " threw: " << error.what();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

inline Device loopback() {
  return gloo::transport::tcp::CreateDevice("127.0.0.1");
}

inline Context join(int rank, int size, gloo::rendezvous::Store& store,
                    Device device = loopback()) {
  auto context = std::make_shared<gloo::rendezvous::Context>(rank, size);
  context->connectFullMesh(store, device);
  return context;
}

// On Gloo itself, a rank that closes its connections fails those that are still connecting.
#if defined(GLOO_ROCM_COMPAT)
constexpr bool kMayLeaveEarly = true;
#else
constexpr bool kMayLeaveEarly = false;
#endif

/// No rank leaves before all are done.
inline void run_contexts(int size, const std::function<void(const Context&)>& body,
                         const Device& device = loopback()) {
  gloo::rendezvous::HashStore store;
  std::vector<Context> contexts(size);
  Gate connected(kMayLeaveEarly ? 0 : size);
  run_threads(size, [&](int rank) {
    contexts[rank] = join(rank, size, store, device);
    connected.pass();
    body(contexts[rank]);
  });
}

/// The message of the `Error` that `body` must throw.
template <class Error>
std::string message_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return "";
}

/// `count` numbers that differ from those of any other `seed`.
inline std::vector<int> numbers(int seed, std::size_t count) {
  std::vector<int> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = seed * 1000 + static_cast<int>(i % 997);
  return values;
}

/// The sum of those for the seeds below `seeds`.
inline std::vector<int> sums(int seeds, std::size_t count) {
  std::vector<int> values = numbers(0, count);
  for (int& value : values) value = value * seeds + 500 * seeds * (seeds - 1);
  return values;
}

/// Those for the seeds below `seeds`, one after the other.
inline std::vector<int> joined(int seeds, const std::function<std::size_t(int)>& count_of) {
  std::vector<int> all;
  for (int seed = 0; seed < seeds; ++seed) {
    for (const int value : numbers(seed, count_of(seed))) all.push_back(value);
  }
  return all;
}

}  // namespace gloo_test
