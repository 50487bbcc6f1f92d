// The main() of the three programs that run the suite.

#include <cstdlib>
#include <string>

#include <gtest/gtest.h>

#include "tests/rccl/other_process.h"
#include "tests/rccl/platform.h"

int main(int argc, char** argv) {
  using gloo_rocm::OtherProcess;
  ::setenv("GLOO_SOCKET_IFNAME", "lo", 1);
  ::unsetenv("NCCL_COMM_ID");
  ::unsetenv("NCCL_COMM_BLOCKING");
  gloo_rocm::platform::configure_process();
  if (argc == 3 && argv[1] == std::string(OtherProcess::kFlag))
    return OtherProcess::run(std::stoi(argv[2]));
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
