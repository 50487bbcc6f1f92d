// Runs a test once for each AMD target of the build.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "support/parse.h"
#include "tests/gloo_rocm/hip/amd_isa/code_object.h"

namespace gloo_rocm::amd_isa {

inline std::vector<std::string> built_targets() {
  const std::vector<std::string_view> targets = split(GLOO_ROCM_TARGETS, ",");
  return {targets.begin(), targets.end()};
}

/// A test's name has only letters, digits and '_', so "gfx942:xnack+" becomes "gfx942_xnack_on".
inline std::string test_name_of(std::string_view target) {
  std::string name = join(split(target, ":"), "_", [](std::string_view part) {
    if (!part.ends_with('+') && !part.ends_with('-')) return concat(part);
    return concat(part.substr(0, part.size() - 1), part.ends_with('+') ? "_on" : "_off");
  });
  for (char& letter : name) {
    if (letter == '-') letter = '_';
  }
  return name;
}

class OnTarget : public testing::TestWithParam<std::string> {
 public:
  static std::string name(const testing::TestParamInfo<std::string>& info) {
    return test_name_of(info.param);
  }

 protected:
  static const std::string& target() { return GetParam(); }

  void SetUp() override {
    if (const std::string why = why_not_interpretable(target()); !why.empty()) GTEST_SKIP() << why;
  }
};

}  // namespace gloo_rocm::amd_isa
