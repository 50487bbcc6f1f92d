// Runs a test's body on every rank of a group of threads.
#pragma once

#include <chrono>
#include <functional>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include "gloo_rocm/gloo_rocm.h"
#include "tests/temporary_directory.h"

namespace gloo_rocm {

/// Runs `body(0)` to `body(count - 1)` at once. An exception fails the test.
inline void run_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&body, index] {
      try {
        body(index);
      } catch (const std::exception& error) {
        ADD_FAILURE() << "thread " << index << " threw: " << error.what();
      }
    });
  }
}

/// `options` for one rank of a group that meets in `directory` and stays on loopback.
inline Options place(int rank, int size, const TemporaryDirectory& directory,
                     Options options = {}) {
  options.rank = rank;
  options.size = size;
  options.store = options.store.value_or("file://" + directory.path());
  options.transport = options.transport.value_or(Transport::automatic);
  options.timeout = options.timeout.value_or(std::chrono::minutes(1));
  options.interfaces = "lo";
  return options;
}

inline void run_ranks(int size, const Options& options,
                      const std::function<void(Communicator&)>& body) {
  const TemporaryDirectory directory;
  run_threads(size, [&](int rank) {
    Communicator comm(place(rank, size, directory, options));
    body(comm);
  });
}

/// A test that runs once per transport.
class PerTransport : public testing::TestWithParam<Transport> {
 protected:
  void SetUp() override {
    const bool is_missing = (GetParam() == Transport::tls && !GLOO_ROCM_HAS_TLS) ||
                            (GetParam() == Transport::uv && !GLOO_ROCM_HAS_UV);
    if (is_missing) GTEST_SKIP() << "this transport is not built in";
  }

  static Options options() {
    return {.transport = GetParam(), .secret = GetParam() == Transport::tls ? "open sesame" : ""};
  }
};

#define GLOO_ROCM_FOR_EACH_TRANSPORT(suite)                                                    \
  INSTANTIATE_TEST_SUITE_P(                                                                    \
      , suite, testing::Values(Transport::tcp, Transport::shm, Transport::tls, Transport::uv), \
      [](const auto& test) { return std::string(to_string(test.param)); })

}  // namespace gloo_rocm
