// The real library, as users link it, in a process that sees no GPU.

#include "tests/fixtures/ranks.h"
#include "tests/fixtures/scoped_environment.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

TEST(WithoutAGpu, DeviceBuffersAreRefusedAndHostCollectivesRun) {
  const ScopedEnvironment hidden({{"HIP_VISIBLE_DEVICES", "-1"}, {"CUDA_VISIBLE_DEVICES", "-1"}});
  run_ranks(2, {}, [](Communicator& comm) {
    BFloat16 value(1.5F);
    EXPECT_THAT_CALL(
        [&] { comm.allreduce(Buffer(&value, 1).on_device()); },
        throws_saying<DeviceError>(GLOO_ROCM_HAS_GPU ? "cannot find a GPU" : "-DUSE_ROCM=ON"));
    comm.allreduce({&value, 1});
    EXPECT_EQ(value, 3.0F);
  });
}

}  // namespace
}  // namespace gloo_rocm
