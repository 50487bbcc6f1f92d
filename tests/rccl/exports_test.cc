// The symbols of the shared library, also those that its header does not declare.

#include <dlfcn.h>

#include <iterator>
#include <sstream>
#include <unordered_map>

#include "tests/rccl/checked_calls.h"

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
    "ncclSetEncryption ncclAllReduceWithBias ncclGroupSimulateEnd mscclLoadAlgo mscclRunAlgo "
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
  const std::string unsupported = std::string(kUnsupported) + " ncclResetDebugInit ";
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
    EXPECT_ERROR(symbol<ncclResult_t()>("ncclGroupSimulateEnd")(), ncclInvalidUsage,
                 "ncclGroupSimulateEnd");
    call.expect_untouched();
    run_checked(self);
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
