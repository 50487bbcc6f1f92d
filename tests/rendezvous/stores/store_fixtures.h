// What the stores' tests share: servers, hosts and the checks that several stores must pass.
#pragma once

#include <fcntl.h>
#include <sched.h>

#include <cstdlib>
#include <fstream>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "rendezvous/stores/store_url.h"
#include "support/socket.h"
#include "support/text.h"
#include "tests/fixtures/child_process.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/reserved_port.h"
#include "tests/fixtures/throws.h"
#include "tests/rendezvous/stores/store_suite.h"

namespace gloo_rocm {

inline constexpr std::chrono::seconds kAmple(60);

inline Deadline ample() {
  return Deadline::after(kAmple);
}

template <class Work>
auto in_background(Work work) {
  return std::async(std::launch::async, work);
}

/// A server that answers any request with `words`, and closes the connection.
inline std::jthread fake_server(const Endpoint& endpoint, const std::string& words) {
  return std::jthread([listener = listen_on(endpoint), words](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      pollfd event{listener.get(), POLLIN, 0};
      if (!wait_for({&event, 1}, Deadline::after(std::chrono::milliseconds(10)))) continue;
      const Descriptor socket = accept_waiting(listener.get());
      try {
        wait_until_ready(socket.get(), POLLIN, ample());
        std::string request;
        receive_up_to(socket.get(), request, 4096);
        send_all(socket.get(), words, ample());
      } catch (const ConnectionError&) {
        continue;  // The client gave up first.
      }
    }
  });
}

/// Runs a shell command, and says whether it succeeded.
inline bool shell(const std::string& command) {
  return std::system(command.c_str()) == 0;
}

/// Runs a shell command until the result is destroyed.
inline std::unique_ptr<ChildProcess> start_program(const std::string& command) {
  return std::make_unique<ChildProcess>([line = "exec " + command] {
    ::execl("/bin/sh", "sh", "-c", line.c_str(), nullptr);
    ::_exit(127);
  });
}

/// Gives this process a network with nothing but loopback, and a host name and mounts of its own.
inline bool become_a_host() {
  constexpr int kAll = CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWNS;
  const std::string user = concat("0 ", ::getuid(), " 1"), group = concat("0 ", ::getgid(), " 1");
  if (::unshare(kAll) != 0) {
    if (::unshare(CLONE_NEWUSER | kAll) != 0) return false;
    std::ofstream("/proc/self/setgroups") << "deny";
    std::ofstream("/proc/self/uid_map") << user;
    std::ofstream("/proc/self/gid_map") << group;
  }
  ::setenv("PATH", concat(std::getenv("PATH"), ":/usr/sbin:/sbin").c_str(), 1);
  return shell("mount --make-rprivate / && ip link set lo up");
}

/// Runs `body` in a process with its own network, host name and mounts, or skips the test.
inline void on_own_host(const std::function<void()>& body) {
  if (!ChildProcess([] { ::_exit(become_a_host() ? 0 : 1); }).succeeds()) {
    GTEST_SKIP() << "needs the ip program and the right to make namespaces";
  }
  EXPECT_TRUE(ChildProcess([&] {
                ASSERT_TRUE(become_a_host());
                body();
              }).succeeds());
}

/// Runs the conformance suite on a thread for each of `stores`.
inline void expect_conformance(const std::vector<Store*>& stores) {
  const int size = static_cast<int>(stores.size());
  for (const store_suite::Case& one : store_suite::kCases) {
    run_threads(size, [&](int rank) {
      SCOPED_TRACE(one.name);
      one.run(*stores[rank], rank, size);
    });
  }
}

inline void expect_conformance(const StoreUrl& url) {
  const auto open = [&url](int rank) { return open_store(url, rank, kAmple); };
  expect_conformance({open(0).get(), open(1).get(), open(2).get()});
}

inline void expect_ranks_to_add_up(Communicator comm) {
  int total = comm.rank() + 1;
  comm.allreduce({&total, 1});
  EXPECT_EQ(total, comm.size() * (comm.size() + 1) / 2);
}

/// Kills two ranks of a group of three once they have written to a store, and then starts the whole
/// group with `join(rank)`, each rank in turn ahead of the others.
inline void expect_clean_restarts(const std::function<Communicator(int)>& join,
                                  const std::function<bool()>& is_empty) {
  using namespace std::chrono_literals;
  for (const int first : {0, 1, 2}) {
    {
      const ChildProcess killed[] = {ChildProcess([&] { join(0); }),
                                     ChildProcess([&] { join(1); })};
      for (const Deadline deadline = ample(); is_empty(); sleep_for(1ms, deadline)) {
        ASSERT_FALSE(deadline.has_passed());
      }
      // Neither may see the other die, or it would clean up.
      for (const ChildProcess& rank : killed) ::kill(rank.pid(), SIGSTOP);
    }
    ASSERT_FALSE(is_empty());
    run_threads(3, [&](int rank) {
      if (rank != first) std::this_thread::sleep_for(20ms);
      expect_ranks_to_add_up(join(rank));
    });
    ASSERT_TRUE(is_empty()) << "rank " << first << " came first";
  }
}

}  // namespace gloo_rocm
