// Against real PyTorch, from the interpreter that GLOO_ROCM_TEST_PYTHON names. Its servers listen
// on every address and look up their clients' names, so they get a host of their own.
#include "tests/fixtures/scoped_environment.h"
#include "tests/fixtures/throws.h"
#include "tests/rendezvous/stores/store_fixtures.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;

class RealTorch : public testing::Test {
 protected:
  void SetUp() override {
    if (const char* choice = std::getenv("GLOO_ROCM_TEST_PYTHON")) python_ = choice;
    // Importing torch would take seconds. It has had both servers since 2.2.
    if (!shell(python_ + " -c 'from importlib.metadata import version;"
                         " exit([int(n) for n in version(\"torch\").split(\".\")[:2]] < [2, 2])'"
                         " 2>/dev/null")) {
      GTEST_SKIP() << python_ << " has no torch 2.2 or later. Set GLOO_ROCM_TEST_PYTHON.";
    }
  }

  std::string python_ = "python3";
};

TEST_F(RealTorch, BothOfItsServersConform) {
  on_own_host([&] {
    const auto servers = start_program(
        python_ +
        " -W ignore -c 'import signal; from torch.distributed import TCPStore;"
        " stores = [TCPStore(\"127.0.0.1\", 29500 + uv, is_master=True,"
        " wait_for_workers=False, use_libuv=bool(uv)) for uv in (0, 1)]; signal.pause()'");
    for (const std::uint16_t port : std::vector<std::uint16_t>{29500, 29501}) {
      expect_conformance(TorchStoreUrl{{"localhost", port}});
    }
  });
}

// In the first attempt rank 1 dies, and the agent kills rank 0 with its unique ID in the store.
TEST_F(RealTorch, TorchrunStartsAndRestartsAProgramWithNoSettings) {
  on_own_host([&] {
    const ScopedEnvironment environment({{"GLOO_SOCKET_IFNAME", ""}, {"GLOO_ROCM_TIMEOUT", "30"}});
    EXPECT_TRUE(shell(python_ + " -m torch.distributed.run --nproc-per-node 3 --max-restarts 1"
                                " --master-addr localhost --master-port 29500 --no-python sh -c"
                                " 'if [ $RANK.$TORCHELASTIC_RESTART_COUNT = 1.0 ]; then sleep 0.2;"
                                " exit 1; fi; exec \"" WORKER "\"'"));
  });
}

TEST(TorchStore, WhatIsNotOneIsNamedByTheDeadline) {
  const ReservedPort port;
  const auto wait = [&] { open_store(TorchStoreUrl{port.url()}, 0, 20ms)->wait("key", kAmple); };
  EXPECT_THAT_CALL(wait,
                   throws_saying<TimeoutError>("torchrun", port.endpoint().text(), "refused"));
  const auto web_server = fake_server(port.endpoint(), "HTTP/1.1 400 Bad Request\r\n\r\n");
  EXPECT_THAT_CALL(wait, throws_saying<TimeoutError>("not a PyTorch store", "2.2 or later"));
}

}  // namespace
}  // namespace gloo_rocm
