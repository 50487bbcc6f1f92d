// The AMD machine code of the kernel that multiplies a rank's input by the rank's own factor.

#include <algorithm>
#include <cstring>

#include "support/names.h"
#include "tests/gloo_rocm/hip/amd_isa/simulated_group.h"
#include "tests/gloo_rocm/hip/amd_isa/targets.h"

namespace gloo_rocm::amd_isa {
namespace {

class PremultiplyKernel : public OnTarget {
 protected:
  struct Shape {
    std::size_t count;  ///< Of a share.
    int shares = 1;
    std::size_t shift = 0;
    bool is_factor_on_gpu = false;
  };

  // The products are the input of a reduce-scatter among one rank, which copies the first share.
  // The interpreter faults at any access beside the buffers.
  static void expect_products(DataType type, const Shape& shape, bool has_failed = false) {
    SimulatedGroup group({target()}, {0});
    SimulatedRank& rank = group[0];
    const std::size_t bytes = shape.count * size_of(type);
    reference::Bytes input = reference::random_elements(type, shape.count * shape.shares, 1);
    std::fill_n(input.begin(), size_of(type),
                std::byte{0});  // Its product keeps the factor's sign.
    const reference::Bytes factor = factor_of(type);
    Reduction::OwnFactor own{0, nullptr};
    if (shape.is_factor_on_gpu) {
      own.on_device = rank.make_input(factor).data;
    } else {
      std::memcpy(&own.bits, factor.data(), factor.size());
    }
    const Extent source = rank.make_input(input, shape.shift);
    const Extent products = rank.make_buffer(reference::Bytes(input.size()), 2 * shape.shift);
    rank.control().state->has_failed = has_failed ? 1 : 0;
    rank.enqueue({{{.collective = Collective::reduce_scatter,
                    .bytes = bytes,
                    .is_on_device = true,
                    .is_enqueued = true}},
                  {type},
                  {{{products.data, bytes}, bytes},
                   {rank.make_buffer(reference::Bytes(bytes))},
                   /*has_shares=*/true},
                  Premultiplication{{{source.data, bytes}, bytes}, shape.shares, own}});
    group.run();

    reference::Bytes factors;
    while (factors.size() < input.size())
      factors.insert(factors.end(), factor.begin(), factor.end());
    EXPECT_TRUE(reference::same_elements(
        type, bytes_in(products),
        has_failed ? reference::Bytes(input.size())
                   : reference::reduce(type, ReduceOp::product, {input, factors})));
  }

 private:
  // In every type of float, these bits are a negative number that is no power of two.
  static reference::Bytes factor_of(DataType type) { return {size_of(type), std::byte{0xbd}}; }
};
INSTANTIATE_TEST_SUITE_P(AmdIsa, PremultiplyKernel, testing::ValuesIn(built_targets()),
                         OnTarget::name);

// The second share is unaligned, and each ends within a pack.
TEST_P(PremultiplyKernel, MultipliesEachShareOfEveryType) {
  for (const DataType type : enumerators<DataType>()) {
    using enum DataType;
    if (type == boolean || type == complex64 || type == complex128) continue;
    expect_products(type, {.count = 67, .shares = 2, .is_factor_on_gpu = size_of(type) % 4 == 0});
  }
}

TEST_P(PremultiplyKernel, HasSeveralBlocksForALongShare) {
  expect_products(DataType::float64, {.count = 1100, .shares = 3});
}

TEST_P(PremultiplyKernel, TakesBuffersAtOddAddresses) {
  expect_products(DataType::bfloat16, {.count = 67, .shift = 1, .is_factor_on_gpu = true});
  expect_products(DataType::int32, {.count = 67, .shift = 3});
}

TEST_P(PremultiplyKernel, WritesNothingAfterAFailure) {
  expect_products(DataType::float32, {.count = 67}, /*has_failed=*/true);
}

}  // namespace
}  // namespace gloo_rocm::amd_isa
