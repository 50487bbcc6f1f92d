// Errors, types, arithmetic, stores and devices.

#include <gloo/algorithm.h>
#include <gloo/common/aligned_allocator.h>
#include <gloo/config.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/rendezvous/prefix_store.h>
#include <gloo/types.h>

#include <complex>
#include <cstdlib>
#include <type_traits>

#include "tests/compat/contexts.h"

namespace gloo_test {
namespace {

using namespace gloo;  // Gloo's macros need it.
using Bytes = std::vector<char>;

TEST(Basics, TheVersionIsGloos) {
  EXPECT_EQ(GLOO_VERSION, 500);
  EXPECT_EQ(GLOO_HAVE_TRANSPORT_TCP, 1);
}

TEST(Basics, MacrosThrowTheirOwnClassWithTheirMessage) {
  static_assert(std::is_base_of<std::runtime_error, IoException>::value, "");
  static_assert(!std::is_base_of<Exception, EnforceNotMet>::value, "");
  EXPECT_THAT(message_of<Exception>([] { GLOO_THROW("a", 1); }), HasSubstr("a1"));
  EXPECT_THAT(message_of<IoException>([] { GLOO_THROW_IO_EXCEPTION("b", 2); }), HasSubstr("b2"));
  EXPECT_THROW(GLOO_THROW_INVALID_OPERATION_EXCEPTION("c"), InvalidOperationException);
  EXPECT_THAT(GLOO_ERROR_MSG("d", 4), testing::ContainsRegex("basics_test.cc:[0-9]+\\] d4"));
  EXPECT_EQ(MakeString(std::vector<int>{1, 2}), "1 2");
}

TEST(Basics, AFailedComparisonShowsBothValuesAndEvaluatesEachOnce) {
  int calls = 0;
  GLOO_ENFORCE_LT(++calls, 2, "unseen");
  EXPECT_THAT(message_of<EnforceNotMet>([&] { GLOO_ENFORCE_EQ(++calls, 7, "why"); }),
              testing::ContainsRegex("2 vs 7.*why"));
  EXPECT_THAT(message_of<EnforceNotMet>([&] { GLOO_ENFORCE(calls == 3, "so"); }),
              testing::ContainsRegex("calls == 3.*so"));
}

TEST(Basics, ASlotHoldsPrefixTagAndOffset) {
  const Slot slot = Slot::build(kAllreduceSlotPrefix, 0xdeadbeef) + std::uint8_t{200};
  EXPECT_EQ(std::uint64_t{slot}, 0x04deadbeef0000c8U);
  EXPECT_THROW(slot + std::uint8_t{56}, std::runtime_error);
}

TEST(Basics, HalvesRoundToNearestEven) {
  EXPECT_EQ(float16().x, 0);
  EXPECT_EQ(float16(1).x, 0x3c00);
  EXPECT_EQ(cpu_float2half_rn(2049.0F).x, 0x6800);
  EXPECT_EQ(cpu_half2float(float16(2051.0)), 2052.0F);
  EXPECT_TRUE((float16(3) * float16(4) - float16(2)) / float16(4) == 2.5);
  EXPECT_TRUE(float16(-1) < float16(0.5));
  EXPECT_EQ(MakeString(float16(1.5)), "1.5");
}

TEST(Basics, ReductionFunctionsTakeAnyTypeThatHasTheOperator) {
  std::complex<float> total(1, 2);
  const std::complex<float> next(3, 4);
  ReductionFunction<std::complex<float>>::product->call(&total, &next, 1);
  EXPECT_EQ(total, std::complex<float>(-5, 10));

  int low[] = {1, 5};
  const int other[] = {3, 2};
  gloo::min<int>(low, other, 2);
  EXPECT_THAT(low, testing::ElementsAre(1, 2));
  EXPECT_EQ(ReductionFunction<int>::max->type(), MAX);
}

TEST(Basics, TheAllocatorAligns) {
  const std::vector<char, aligned_allocator<char, 256>> bytes(3);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(bytes.data()) % 256, 0U);
}

void expect_store_to_work(rendezvous::Store& store) {
  const Bytes value{'a', '\0', 'b'};
  run_threads(2, [&](int thread) {
    if (thread == 0) return store.set("a/key", value);
    store.wait({"a/key"});
    EXPECT_EQ(store.get("a/key"), value);
  });
  EXPECT_THROW(store.set("a/key", {'c'}), EnforceNotMet);
  EXPECT_THROW(store.wait({"a/key", "absent"}, 20ms), IoException);
}

TEST(Stores, AHashStoreTakesEachKeyOnce) {
  rendezvous::HashStore store;
  expect_store_to_work(store);
  EXPECT_EQ(store.get("absent"), Bytes());
}

TEST(Stores, AFileStoreTakesEachKeyOnce) {
  std::string directory = testing::TempDir() + "gloo_rocm %41 test.XXXXXX";
  ASSERT_NE(::mkdtemp(&directory[0]), nullptr);
  rendezvous::FileStore store(directory);
  expect_store_to_work(store);
  EXPECT_EQ(std::system(("rm -r '" + directory + "'").c_str()), 0);
  EXPECT_THROW(rendezvous::FileStore{directory}, EnforceNotMet);
}

TEST(Stores, APrefixGoesBeforeTheKey) {
  rendezvous::HashStore store;
  rendezvous::PrefixStore part("job", std::ref(store));
  expect_store_to_work(part);
  EXPECT_EQ(store.get("job/a/key").size(), 3U);
}

TEST(Devices, AnInterfaceComesBeforeAHostName) {
  transport::tcp::attr address("192.0.2.1");
  EXPECT_THROW(transport::tcp::CreateDevice(address), EnforceNotMet);
  address.iface = "lo";
  const auto device = (&transport::tcp::CreateDevice)(address);
  EXPECT_THAT(device->str(), HasSubstr("iface=lo"));
  EXPECT_FALSE(device->hasGPUDirect());
  address.iface = "no_such_thing";
  EXPECT_THAT(message_of<EnforceNotMet>([&] { transport::tcp::CreateDevice(address); }),
              HasSubstr("no_such_thing"));
}

TEST(Contexts, RefuseARankOutsideTheGroupAndCountSlots) {
  EXPECT_THROW(rendezvous::Context(2, 2), EnforceNotMet);
  rendezvous::Context context(1, 2);
  EXPECT_EQ(context.getTimeout(), 30s);
  EXPECT_EQ(context.nextSlot(3), 0);
  EXPECT_EQ(context.nextSlot(), 3);
}

}  // namespace
}  // namespace gloo_test
