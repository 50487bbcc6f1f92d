// What Debian's Gloo of 2022 does not have: shared stores, the lazy, TLS and uv devices, gatherv.
// Also what needs a server, a process or a sysfs of its own.

#include <gloo/barrier.h>
#include <gloo/common/linux_devices.h>
#include <gloo/gatherv.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/rendezvous/prefix_store.h>
#include <gloo/transport/ibverbs/device.h>
#include <gloo/transport/tcp/tls/device.h>
#include <gloo/transport/uv/device.h>

#if GLOO_USE_REDIS
#include <gloo/rendezvous/redis_store.h>
#endif

#include <filesystem>
#include <fstream>
#include <latch>

#include "tests/compat/contexts.h"
#include "tests/fixtures/child_process.h"
#include "tests/fixtures/eventually.h"
#include "tests/fixtures/temporary_directory.h"
#include "tests/rendezvous/stores/store_fixtures.h"

#if GLOO_HAVE_TRANSPORT_TCP_TLS
#include "tests/transport/identity.h"
#endif

#if !defined(GLOO_SHARED_STORE) || !defined(GLOO_STORE_HAS_STORE_V2)
#error "PyTorch asks for both"
#endif

namespace gloo_test {
namespace {

using gloo::rendezvous::HashStore;
using gloo::rendezvous::PrefixStore;

// The other ranks pass a null output, and only their own count, as Horovod does.
void expect_gatherv_to_work(const Context& context) {
  const std::vector<int> expected = joined(context->size, [](int rank) { return rank + 1; });
  std::vector<int> own = numbers(context->rank, context->rank + 1), all(expected.size());
  std::vector<std::size_t> counts(context->size);
  for (int rank = 0; rank < context->size; ++rank)
    counts[rank] = context->rank == 1 || context->rank == rank ? rank + 1 : 0;
  gloo::GathervOptions options(context);
  options.setInput(own.data(), own.size());
  options.setOutput(context->rank == 1 ? all.data() : nullptr, counts);
  options.setRoot(1);
  gloo::gatherv(options);
  EXPECT_TRUE(context->rank != 1 || all == expected);
}

Context join_lazily(int rank, int size, const std::shared_ptr<gloo::rendezvous::Store>& store,
                    std::chrono::milliseconds timeout = 30s) {
  Device device = gloo::transport::tcp::CreateLazyDevice("localhost");
  auto context = std::make_shared<gloo::rendezvous::Context>(rank, size);
  context->setTimeout(timeout);
  context->connectFullMesh(store, device);
  return context;
}

TEST(NewerApi, ALazyDeviceLetsOneThreadConnectAllRanks) {
  std::vector<Context> contexts;
  auto store = std::make_shared<PrefixStore>("job", std::make_shared<HashStore>());
  for (const int rank : {2, 0, 1}) contexts.push_back(join_lazily(rank, 3, store));
  store.reset();
  run_threads(3, [&](int index) { expect_gatherv_to_work(contexts[index]); });
}

TEST(NewerApi, ALazyDeviceKeepsNoStoreThatItOnlyBorrows) {
  std::vector<Context> contexts(2);
  auto store = std::make_unique<HashStore>();
  run_threads(2, [&](int rank) {
    contexts[rank] = join_lazily(rank, 2, std::make_shared<PrefixStore>("job", *store));
  });
  store.reset();
  run_threads(2, [&](int rank) { expect_gatherv_to_work(contexts[rank]); });
}

TEST(NewerApi, AGroupThatDoesNotFormFailsTheFirstUseOfALazyContext) {
  const Context context = join_lazily(1, 2, std::make_shared<HashStore>(), 50ms);
  gloo::BarrierOptions options(context);
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_THAT(message_of<gloo::IoException>([&] { barrier(options); }), HasSubstr("rank 0"));
}

TEST(NewerApi, AStoreThatWasUsedBeforeIsAnErrorThatSaysSo) {
  HashStore store;
  run_threads(2, [&](int rank) { join(rank, 2, store); });
  EXPECT_THAT(message_of<std::runtime_error>([&] { join(0, 2, store); }), HasSubstr("already set"));
}

TEST(NewerApi, StoresRefuseTheCallsThatTheyLack) {
  PrefixStore store("job", std::make_shared<HashStore>());
  store.set("key", {'v'});
  EXPECT_THAT(store.wait_get("key", gloo::kNoTimeout), testing::ElementsAre('v'));
  EXPECT_FALSE(store.has_v2_support());
  EXPECT_THROW(store.add("key", 1), gloo::InvalidOperationException);
  EXPECT_THROW(store.multi_get({"key"}), gloo::InvalidOperationException);
}

TEST(NewerApi, AnInterfaceOrHostNameMayHaveBlanksAroundIt) {
  gloo::transport::tcp::attr address(" localhost\r\n");
  EXPECT_THAT(CreateDevice(address)->str(), HasSubstr("iface=lo,"));
  address.iface = "lo\r";
  EXPECT_THAT(CreateDevice(address)->str(), HasSubstr("iface=lo,"));
}

TEST(NewerApi, TheLogLevelMayBeInAnyCase) {
  EXPECT_EQ(gloo::compat::verbosity_of(" debug\r"), 3);
  EXPECT_EQ(gloo::compat::verbosity_of("ERROR"), 0);
  EXPECT_EQ(gloo::compat::verbosity_of(""), 1);
}

TEST(NewerApi, PciDevicesAreFoundByClassAndDistance) {
  namespace fs = std::filesystem;
  const gloo_rocm::TemporaryDirectory directory;
  const std::string sysfs = directory.path();
  const auto link = [&](const fs::path& name, const std::string& device) {
    fs::create_directories((sysfs / name).parent_path());
    fs::create_directories(sysfs + "/devices/" + device);
    fs::create_directory_symlink(sysfs + "/devices/" + device, sysfs / name);
  };
  const auto plug = [&](const std::string& bridge, const std::string& id, const char* code) {
    link("bus/pci/devices/" + id, bridge + "/" + id);
    std::ofstream(sysfs + "/bus/pci/devices/" + id + "/class") << code << "\n";
  };
  const std::string nic = "0000:3b:00.0", far_nic = "0000:af:00.0", gpu = "0000:3c:00.0";
  plug("pci0000:3a/0000:3a:00.0", nic, "0x020000");
  plug("pci0000:3a/0000:3a:00.0", gpu, "0x030200");
  plug("pci0000:ae", far_nic, "0x020700");
  link("class/net/eth0/device", "pci0000:3a/0000:3a:00.0/" + nic + "/virtio0");
  std::ofstream(sysfs + "/class/net/eth0/speed") << "25000\n";

  using namespace gloo::compat;
  const auto [value, mask] = gloo::kPCIClassNetwork;
  EXPECT_THAT(pci_devices(sysfs, value, mask), testing::ElementsAre(nic, far_nic));
  EXPECT_EQ(pci_distance(sysfs, gpu, gpu), 0);
  EXPECT_EQ(pci_distance(sysfs, gpu, nic), 2);
  EXPECT_EQ(pci_distance(sysfs, gpu, far_nic), 5);
  EXPECT_EQ(bus_id_of(sysfs, "eth0"), nic);
  EXPECT_EQ(speed_of(sysfs, "eth0"), 25000);
  EXPECT_EQ(gloo::interfaceToBusID("lo"), "");
  EXPECT_EQ(gloo::getInterfaceSpeedByName("no_such_thing"), -1);
  EXPECT_THROW(gloo::pciDistance("no such", "thing"), gloo::EnforceNotMet);
}

TEST(NewerApi, TheUvDeviceWorks) {
  if (!GLOO_HAVE_TRANSPORT_UV) GTEST_SKIP() << "libuv is not built in";
  run_contexts(3, expect_gatherv_to_work, gloo::transport::uv::CreateDevice("127.0.0.1"));
}

TEST(NewerApi, TheIbverbsDeviceRunsOnLibfabric) {
  if (!GLOO_HAVE_TRANSPORT_IBVERBS) GTEST_SKIP() << "libfabric is not built in";
  namespace ibverbs = gloo::transport::ibverbs;
  const std::vector<std::string> cards = ibverbs::getDeviceNames();
  const Device device = ibverbs::CreateDevice({cards.empty() ? "lo" : cards.front(), 1, 0});
  EXPECT_THAT(device->str(), testing::StartsWith("fabric"));
  run_contexts(3, expect_gatherv_to_work, device);
  EXPECT_THROW(ibverbs::CreateDevice({"no_such_card", 1, 0}), gloo::EnforceNotMet);
  if (cards.empty()) {
    EXPECT_THROW(ibverbs::CreateDevice({"", 1, 0}), gloo::EnforceNotMet);
  }
}

TEST(NewerApi, TheTlsDeviceTakesOnlyCertificatesOfItsCa) {
#if GLOO_HAVE_TRANSPORT_TCP_TLS
  const gloo_rocm::TemporaryDirectory directory;
  const auto file = [&directory](const char* name, const std::string& text) {
    const std::string path = directory.path() + name;
    std::ofstream(path) << text;
    return path;
  };
  const gloo_rocm::Identity ca("ca", {.is_ca = true}), other("other", {.is_ca = true});
  const gloo_rocm::Identity rank("rank", {.issuer = &ca});
  const auto trusting = [&](const gloo_rocm::Identity& authority) {
    return gloo::transport::tcp::tls::CreateDevice("127.0.0.1", file("/key", rank.key()),
                                                   file("/cert", rank.certificate()),
                                                   file("/ca", authority.certificate()), "");
  };
  run_contexts(3, expect_gatherv_to_work, trusting(ca));
  HashStore store;
  const Device device = trusting(other);
  run_threads(2, [&](int own) { EXPECT_THROW(join(own, 2, store, device), gloo::IoException); });
  EXPECT_THROW(gloo::transport::tcp::tls::CreateDevice("127.0.0.1", "", "", "", ""),
               gloo::EnforceNotMet);
#else
  GTEST_SKIP() << "TLS is not built in";
#endif
}

TEST(NewerApi, RanksMeetInRedis) {
#if GLOO_USE_REDIS
  if (!gloo_rocm::shell("command -v redis-server >/dev/null")) GTEST_SKIP() << "needs redis-server";
  const gloo_rocm::ReservedPort reserved;
  const int port = reserved.number();
  const auto open = [port] { return gloo::rendezvous::RedisStore("127.0.0.1", port); };
  EXPECT_THROW(open(), gloo::IoException);
  const gloo_rocm::TemporaryDirectory directory;
  const auto server =
      gloo_rocm::start_program(gloo::MakeString("redis-server --bind 127.0.0.1 --port ", port,
                                                " --dir '", directory.path(), "' --logfile log"));
  ASSERT_TRUE(gloo_rocm::eventually([&] {
    try {
      return !open().check({"key"});
    } catch (const gloo::IoException&) {
      return false;
    }
  }));
  run_threads(2, [&](int rank) {
    auto store = open();
    expect_gatherv_to_work(join(rank, 2, store));
  });
  open().set("empty", {});
  EXPECT_THAT(open().get("empty"), testing::IsEmpty());
  EXPECT_THROW(open().set("empty", {}), gloo::EnforceNotMet);
  EXPECT_THROW(open().wait({"absent"}, 10ms), gloo::IoException);
#else
  GTEST_SKIP() << "hiredis is not built in";
#endif
}

TEST(NewerApi, ASendThatIsNeverReceivedDoesNotKeepItsProcess) {
  const gloo_rocm::TemporaryDirectory directory;
  gloo::rendezvous::FileStore store(directory.path());
  gloo_rocm::ChildProcess sender([&] {
    const Context context = join(1, 2, store);
    const auto buffer = context->createUnboundBuffer(nullptr, 0);
    buffer->send(0, 0);
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  });
  const Context context = join(0, 2, store);
  EXPECT_TRUE(sender.succeeds());
}

TEST(NewerApi, TheDeathOfAPeerIsAnIoExceptionThatNamesIt) {
  const gloo_rocm::TemporaryDirectory directory;
  gloo::rendezvous::FileStore store(directory.path());
  gloo_rocm::ChildProcess victim([&] {
    const Context context = join(1, 2, store);
    ::pause();
  });
  const Context context = join(0, 2, store);
  const auto unbound = context->createUnboundBuffer(nullptr, 0);
  const auto bound = context->getPair(1)->createRecvBuffer(0, nullptr, 0);
  unbound->recv(1, 0);
  victim.kill();
  gloo::BarrierOptions options(context);
  const auto names_it = testing::ContainsRegex("rank 1 .*has died");
  EXPECT_THAT(message_of<gloo::IoException>([&] { unbound->waitRecv(); }), names_it);
  EXPECT_THAT(message_of<gloo::IoException>([&] { bound->waitRecv(); }), names_it);
  EXPECT_THAT(message_of<gloo::IoException>([&] { barrier(options); }), names_it);
}

TEST(BeyondGloo, AForkedChildMayDestroyABufferWithAPendingReceive) {
  std::latch has_forked(1);
  run_contexts(2, [&](const Context& context) {
    int number = context->rank;
    auto buffer = context->createUnboundBuffer(&number, sizeof number);
    if (context->rank == 1) {
      has_forked.wait();
      buffer->send(0, /*slot=*/0);
      return void(buffer->waitSend());
    }
    buffer->recv(1, /*slot=*/0);
    EXPECT_TRUE(gloo_rocm::ChildProcess([&] { buffer.reset(); }).succeeds());
    has_forked.count_down();
    buffer->waitRecv();
    EXPECT_EQ(number, 1);
  });
}

}  // namespace
}  // namespace gloo_test
