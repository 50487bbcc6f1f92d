// Runs the tests in three phases, since a process initialises MPI only once.
#include <gmock/gmock.h>

#include <optional>
#include <span>

#include "gloo_rocm/mpi.h"
#include "tests/fixtures/throws.h"
#include "tests/gloo_rocm/mpi/world.h"

namespace gloo_rocm {
namespace {

// A failure in either function fails the whole run.
class Lifetime : public testing::Environment {
 public:
  void SetUp() override {
    EXPECT_THAT_CALL([] { from_mpi(MPI_COMM_WORLD); },
                     throws_saying("not initialised", "MPI_Init"));
    MPI_Init(nullptr, nullptr);
    ASSERT_EQ(size_in(), 4) << "start this program with mpirun -n 4";
    survivor_ = from_mpi(MPI_COMM_WORLD);
  }

  void TearDown() override {
    barrier();
    MPI_Finalize();
    EXPECT_THAT_CALL([] { from_mpi(MPI_COMM_WORLD); }, throws_saying("finalised", "MPI_Finalize"));
    if (!survivor_) return;
    int sum = survivor_->rank();
    survivor_->allreduce(std::span(&sum, 1));
    EXPECT_EQ(sum, 0 + 1 + 2 + 3);
    survivor_.reset();
  }

 private:
  std::optional<Communicator> survivor_;
};

}  // namespace
}  // namespace gloo_rocm

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  testing::AddGlobalTestEnvironment(new gloo_rocm::Lifetime);
  return RUN_ALL_TESTS();
}
