#include "gloo_rocm/tools.h"

#include <gtest/gtest.h>

#include "tests/fixtures/scoped_environment.h"

namespace gloo_rocm {
namespace {

TEST(StartupTimeout, ComesFromTheOptionOrElseTheVariable) {
  using std::chrono::seconds;
  const ScopedEnvironment environment({{"GLOO_ROCM_TIMEOUT", "7s"}});
  EXPECT_EQ(tools::startup_timeout({}), seconds(7));
  EXPECT_EQ(tools::startup_timeout({.timeout = seconds(3)}), seconds(3));
}

TEST(StartupTimeout, IgnoresAnInvalidVariable) {
  const ScopedEnvironment environment({{"GLOO_ROCM_TIMEOUT", "soon"}});
  EXPECT_EQ(tools::startup_timeout({}), std::chrono::minutes(5));
}

}  // namespace
}  // namespace gloo_rocm
