// What every reduction kernel must do, on a CPU or on a GPU. An includer instantiates KernelSuite.
#pragma once

#include <cstring>
#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "gloo_rocm/reduce/rules.h"
#include "support/names.h"
#include "tests/fixtures/reference.h"

namespace gloo_rocm {

/// Where the operands lie, in bytes past a 64-byte boundary.
struct Offsets {
  std::size_t target = 0;
  std::size_t first_source = 0;
  std::size_t other_sources = 0;
  bool is_in_place = false;  ///< The target is the first source.
};

struct KernelUnderTest {
  std::string name;

  /// Why it cannot run here; empty if it can.
  std::function<std::string()> obstacle;

  /// Runs the kernel on `memory`, taken to start at a 64-byte boundary, with these offsets.
  std::function<void(DataType, ReduceOp, reference::Bytes& memory, std::size_t target,
                     const std::vector<std::size_t>& sources, std::size_t bytes, Scaling)>
      run;

  friend std::ostream& operator<<(std::ostream& out, const KernelUnderTest& kernel) {
    return out << kernel.name;
  }
};

class KernelSuite : public testing::TestWithParam<KernelUnderTest> {
 protected:
  using Bytes = reference::Bytes;

  void SetUp() override {
    if (const std::string why = GetParam().obstacle(); !why.empty()) GTEST_SKIP() << why;
  }

  /// The result. Fails the test if the kernel wrote anything else.
  static Bytes reduce(DataType type, ReduceOp op, const std::vector<Bytes>& inputs, Scaling scaling,
                      Offsets offsets = {}) {
    const std::size_t bytes = inputs[0].size();
    const std::size_t stride = (bytes / 64 + 3) * 64;
    Bytes memory(stride * (inputs.size() + 1), std::byte{0x5a});
    std::vector<std::size_t> sources;
    for (const Bytes& input : inputs) {
      const std::size_t shift = sources.empty() ? offsets.first_source : offsets.other_sources;
      sources.push_back(stride * (sources.size() + 1) + shift);
      std::copy(input.begin(), input.end(), memory.data() + sources.back());
    }
    const std::size_t target = offsets.is_in_place ? sources[0] : 64 + offsets.target;
    Bytes untouched = memory;
    GetParam().run(type, op, memory, target, sources, bytes, scaling);
    Bytes result(memory.data() + target, memory.data() + target + bytes);
    std::copy(result.begin(), result.end(), untouched.data() + target);
    EXPECT_TRUE(reference::same_elements(DataType::uint8, memory, untouched))
        << "outside the target";
    return result;
  }

  static testing::AssertionResult matches_reference(DataType type, ReduceOp op,
                                                    const std::vector<Bytes>& inputs,
                                                    Offsets offsets = {}) {
    return matches_reference(type, op, inputs, {divisor_of(op, inputs), -0.3}, offsets);
  }

  static testing::AssertionResult matches_reference(DataType type, ReduceOp op,
                                                    const std::vector<Bytes>& inputs,
                                                    Scaling scaling, Offsets offsets) {
    return reference::same_elements(
               type, reduce(type, op, inputs, scaling, offsets),
               reference::combine(type, op, inputs, scaling.divisor, scaling.factor))
           << " (" << name_of(type) << ", " << name_of(op) << ", " << inputs.size()
           << " sources of " << inputs[0].size() << " bytes)";
  }

  static int divisor_of(ReduceOp op, const std::vector<Bytes>& inputs) {
    return op == ReduceOp::average ? static_cast<int>(inputs.size()) : 1;
  }

  static std::vector<Bytes> random_inputs(DataType type, int sources, std::size_t count) {
    std::vector<Bytes> inputs;
    for (int i = 0; i < sources; ++i)
      inputs.push_back(reference::random_elements(type, count, count + i));
    return inputs;
  }

  /// Whether reducing `values` gives `expected`, both in whole vectors and in the tail after them.
  template <class T>
  static testing::AssertionResult gives(ReduceOp op, const std::vector<T>& values, T expected,
                                        double factor = 1) {
    const auto repeat = [](T value) {
      Bytes bytes(131 * sizeof value);
      for (std::size_t i = 0; i < bytes.size(); i += sizeof value)
        std::memcpy(&bytes[i], &value, sizeof value);
      return bytes;
    };
    std::vector<Bytes> inputs;
    for (const T value : values) inputs.push_back(repeat(value));
    const Scaling scaling{divisor_of(op, inputs), factor};
    return reference::same_elements(
        data_type_of<T>(), reduce(data_type_of<T>(), op, inputs, scaling), repeat(expected));
  }
};

}  // namespace gloo_rocm
