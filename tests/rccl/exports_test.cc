// The symbols of the shared library, also those that its header does not declare.

#include <dlfcn.h>

#include <iterator>
#include <sstream>
#include <unordered_map>

#include "tests/rccl/checked_calls.h"

namespace gloo_rocm::rccl {
struct CollConfig;
}

namespace gloo_rocm {
namespace {

using Exports = RcclTest;

// The names omit the prefix.
constexpr const char* kOfPyTorch =
    "GetVersion GetUniqueId GetErrorString CommInitRank CommInitAll CommDestroy CommCount "
    "CommUserRank GroupStart GroupEnd AllReduce Reduce Broadcast Bcast AllGather ReduceScatter "
    "CommAbort CommGetAsyncError Send Recv RedOpCreatePreMulSum RedOpDestroy GetLastError "
    "CommInitRankConfig CommFinalize CommSplit CommRegister CommDeregister MemAlloc MemFree "
    "GroupSimulateEnd CommInitRankScalable CommShrink CommWindowRegister CommWindowDeregister "
    "AlltoAll DevCommCreate DevCommDestroy Gather CommRevoke CommGetUniqueId CommGrow PutSignal "
    "Signal WaitSignal WinGetUserPtr CommSuspend CommResume CommMemStats SetEncryption "
    "AllGatherConfig AllReduceConfig AlltoAllConfig BroadcastConfig GatherConfig ReduceConfig "
    "ReduceScatterConfig GetPeerDevicePointer GetLsaMultimemDevicePointer GetPeerDeviceLeInfo "
    "GetMultimemDeviceLeInfo AllToAll AllToAllv";

// JAX and vLLM import nothing that PyTorch does not. CuPy adds the first of these.
constexpr const char* kOfOthers = "CommCuDevice AlltoAllv Scatter ScatterConfig ResetDebugInit";

constexpr const char* kUnsupported =
    "ncclDevCommCreate ncclDevCommDestroy ncclCommQueryProperties ncclGetPeerDevicePointer "
    "ncclGetLsaDevicePointer ncclGetMultimemDevicePointer ncclGetLsaMultimemDevicePointer "
    "ncclGetPeerDeviceLeInfo ncclGetMultimemDeviceLeInfo ncclGetCftDeviceLeInfo "
    "ncclLsaBarrierCreateRequirement ncclGinBarrierCreateRequirement ncclLLA2ACreateRequirement "
    "ncclPutSignal ncclSignal ncclWaitSignal ncclCommSuspend ncclCommResume ncclCommMemStats "
    "ncclSetEncryption ncclAllReduceWithBias mscclLoadAlgo mscclRunAlgo "
    "mscclUnloadAlgo";

std::vector<std::string> words_of(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

template <class Signature = void>
Signature* symbol(const std::string& name) {
  return reinterpret_cast<Signature*>(::dlsym(RTLD_DEFAULT, name.c_str()));
}

TEST_F(Exports, EverySymbolThatProgramsImportIsThere) {
  for (const std::string& name : words_of(std::string(kOfPyTorch) + " " + kOfOthers))
    EXPECT_NE(symbol("nccl" + name), nullptr) << name;
}

TEST_F(Exports, EveryFunctionOfTheHeaderHasATwinForProfilers) {
  const std::string unsupported = std::string(kUnsupported) + " ";
  for (const std::string& name : words_of(std::string(kOfPyTorch) + " " + kOfOthers)) {
    const bool is_later_form = name.ends_with("Config") && name != "CommInitRankConfig";
    if (is_later_form || unsupported.find("nccl" + name + " ") != unsupported.npos) continue;
    EXPECT_EQ(symbol("pnccl" + name), symbol("nccl" + name)) << name;
  }
}

TEST_F(Exports, AnUnsupportedFunctionReturnsAnErrorThatNamesIt) {
  for (const std::string& name : words_of(kUnsupported)) {
    auto* const function = symbol<ncclResult_t()>(name);
    ASSERT_NE(function, nullptr) << name;
    EXPECT_ERROR(function(), ncclInvalidUsage, name + ": this function is not supported");
  }
}

TEST_F(Exports, GroupSimulateEndEndsItsGroupAndStartsNothing) {
  run_joined(2, [](TestRank& self) {
    const CheckedCollective call(self, {});
    EXPECT_OK(ncclGroupStart());
    EXPECT_OK(call.start());
    ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
    EXPECT_ERROR(ncclGroupSimulateEnd(&info), ncclInvalidUsage,
                 "ncclGroupSimulateEnd: this function is not supported");
    call.expect_untouched();
    run_checked(self);
  });
}

// ncclCollConfig_t of release 2.32.
struct CollConfig {
  std::size_t size = sizeof(CollConfig);
  unsigned magic = 0xcafebeef;
  unsigned version = 23207;
  void* ext = nullptr;
  std::array<int, 4> hints{4, 8, INT_MIN, INT_MIN};
  const char* algorithms = nullptr;
  int forces_algorithms = 1;
  int policy = INT_MIN;
  std::uint64_t profiler_tag = 0;
  void* launch_event = nullptr;
};

// Calls nccl`name`Config. `middle` is what the function has between its type and its communicator.
template <class... Middle>
ncclResult_t call_with(const CollConfig& config, const std::string& name, TestRank& self,
                       const Array& input, const Array& output, Middle... middle) {
  return symbol<ncclResult_t(const void*, void*, std::size_t, ncclDataType_t, Middle..., ncclComm_t,
                             void*, const rccl::CollConfig*)>("nccl" + name + "Config")(
      input.data, output.data, 1, ncclUint8, middle..., self.comm(), self.stream(),
      reinterpret_cast<const rccl::CollConfig*>(&config));
}

TEST_F(Exports, TheFormsWithAConfigDoWhatThePlainFormsDo) {
  run_joined(2, [](TestRank& self) {
    using Values = std::array<std::array<std::uint8_t, 2>, 2>;  // By rank.
    const auto bytes_of = [&](const Values& values) {
      return Bytes{std::byte{values[self.rank()][0]}, std::byte{values[self.rank()][1]}};
    };
    const auto check = [&](const char* name, const Values& expected, auto... middle) {
      const Array input = self.upload(bytes_of({{{2, 3}, {5, 7}}}));
      const Array output = self.upload(Bytes(2));
      EXPECT_OK(call_with({}, name, self, input, output, middle...));
      EXPECT_EQ(output.read(), bytes_of(expected)) << name;
    };
    check("AllReduce", {{{10, 0}, {10, 0}}}, ncclProd);
    check("Reduce", {{{0, 0}, {10, 0}}}, ncclProd, 1);
    check("Broadcast", {{{5, 0}, {5, 0}}}, 1);
    check("AllGather", {{{2, 5}, {2, 5}}});
    check("ReduceScatter", {{{10, 0}, {21, 0}}}, ncclProd);
    check("Gather", {{{0, 0}, {2, 5}}}, 1);
    check("Scatter", {{{5, 0}, {7, 0}}}, 1);
    check("AlltoAll", {{{2, 5}, {3, 7}}});
  });
}

TEST_F(Exports, AConfigThatIsMoreThanAHintIsRefused) {
  run_joined(1, [](TestRank& self) {
    const Array data = self.upload(Bytes(1));
    const auto call = [&](const CollConfig& config) {
      return call_with(config, "AllGather", self, data, data);
    };
    EXPECT_ERROR(call({.magic = 0}), ncclInvalidArgument, "NCCL_COLLCONFIG_INITIALIZER");
    EXPECT_ERROR(call({.algorithms = "ring"}), ncclInvalidUsage, "algSelection");
    EXPECT_ERROR(call({.launch_event = &self}), ncclInvalidUsage, "launchCompletionEvent");
    EXPECT_OK(call({.algorithms = "ring", .forces_algorithms = 0}));
  });
}

TEST_F(Exports, CommDumpHasTheLinkageOfCpp) {
  using Dump = std::unordered_map<std::string, std::string>;
  auto* const dump_comm = symbol<ncclResult_t(ncclComm_t, Dump&)>(
      "_Z12ncclCommDumpP8ncclCommRSt13unordered_mapINSt7__cxx1112basic_stringIcSt11char_traitsIcE"
      "SaIcEEES7_St4hashIS7_ESt8equal_toIS7_ESaISt4pairIKS7_S7_EEE");
#if !defined(__GLIBCXX__) || !_GLIBCXX_USE_CXX11_ABI
  GTEST_SKIP() << "this standard library gives the symbol another name";
#endif
  ASSERT_NE(dump_comm, nullptr);
  std::deque<TestRank> ranks = all_ranks(2);
  Dump dump;
  EXPECT_OK(dump_comm(ranks[1].comm(), dump));
  EXPECT_EQ(dump["rank"], "1");
  EXPECT_EQ(dump["nRanks"], "2");
}

}  // namespace
}  // namespace gloo_rocm
