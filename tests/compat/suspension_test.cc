// The time in which a process is stopped does not count against Gloo's timeouts.

#include <gloo/rendezvous/file_store.h>

#include "tests/compat/contexts.h"
#include "tests/fixtures/child_process.h"
#include "tests/fixtures/temporary_directory.h"

namespace gloo_test {
namespace {

constexpr auto kShortTimeout = 2s;

// Stops this process for longer than the timeout, once the other thread has begun to wait.
void suspend_this_process() {
  std::this_thread::sleep_for(100ms);
  ::raise(SIGSTOP);
  std::this_thread::sleep_for(200ms);  // The time for a wrong timeout to show.
}

void expect_to_survive(const std::function<void()>& body) {
  gloo_rocm::ChildProcess process(body);
  siginfo_t state{};
  ASSERT_EQ(::waitid(P_PID, process.pid(), &state, WSTOPPED | WEXITED | WNOWAIT), 0);
  std::this_thread::sleep_for(kShortTimeout + 500ms);
  ::kill(process.pid(), SIGCONT);
  EXPECT_TRUE(process.succeeds());
}

TEST(Suspension, DoesNotFailAWaitForAMessage) {
  expect_to_survive([] {
    run_contexts(2, [](const Context& context) {
      int number = context->rank;
      const auto buffer = context->createUnboundBuffer(&number, sizeof number);
      if (context->rank == 0) {
        buffer->recv(1, /*slot=*/0);
        buffer->waitRecv(kShortTimeout);
      } else {
        suspend_this_process();
        buffer->send(0, /*slot=*/0);
        buffer->waitSend();
      }
      EXPECT_EQ(number, 1);
    });
  });
}

TEST(Suspension, DoesNotFailAWaitInAStore) {
  const gloo_rocm::TemporaryDirectory directory;
  expect_to_survive([&] {
    gloo::rendezvous::HashStore in_memory;
    gloo::rendezvous::FileStore on_disk(directory.path());
    const std::vector<gloo::rendezvous::Store*> stores{&in_memory, &on_disk};
    run_threads(3, [&](int thread) {
      if (thread < 2) return stores[thread]->wait({"key"}, kShortTimeout);
      suspend_this_process();
      for (gloo::rendezvous::Store* store : stores) store->set("key", {'x'});
    });
  });
}

}  // namespace
}  // namespace gloo_test
