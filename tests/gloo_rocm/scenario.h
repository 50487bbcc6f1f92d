// One collective call with known inputs and a known result, for host and device tests alike.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "gloo_rocm/core/call_header.h"
#include "gloo_rocm/gloo_rocm.h"
#include "gloo_rocm/plan/algorithms.h"
#include "tests/fixtures/reference.h"

namespace gloo_rocm {

/// Bytes in the kind of memory under test.
class TestMemory {
 public:
  TestMemory() = default;
  TestMemory(const TestMemory&) = delete;
  TestMemory& operator=(const TestMemory&) = delete;
  virtual ~TestMemory() = default;

  virtual Buffer view(std::size_t offset, std::size_t count, DataType type) = 0;
  virtual reference::Bytes read() = 0;
};
using Upload = std::function<std::unique_ptr<TestMemory>(const reference::Bytes&)>;

std::unique_ptr<TestMemory> in_host_memory(const reference::Bytes& bytes);

/// A set of ranks, which has rank r if bit r % 32 is set.
using RankSet = std::uint32_t;
inline constexpr RankSet kNoRanks = 0;
inline constexpr RankSet kOddRanks = 0xaaaaaaaa;
inline constexpr RankSet kAllRanks = 0xffffffff;

struct Scenario {
  struct Tensor {
    DataType type;
    std::size_t count;
  };

  Collective collective = Collective::allreduce;
  Form form = Form::plain;
  Algorithm algorithm = Algorithm::automatic;
  DataType type = DataType::bfloat16;
  ReduceOp op = ReduceOp::sum;
  bool is_commutative = false;  ///< Of a custom operator.

  /// The elements of a buffer or a share. Uneven shares have this many, a third, a hundredth, 1 or
  /// 0.
  std::size_t count = 0;

  std::vector<Tensor> tensors{};  ///< For a fused call, in place of `type` and `count`.
  int replicas = 4;               ///< The most per rank. In an average, every rank has so many.
  int root = 0;
  RankSet in_place = kAllRanks;
  RankSet asynchronous = kNoRanks;
  RankSet separate = kNoRanks;  ///< The ranks that pass uneven shares as separate buffers.
  std::size_t shift = 0;        ///< Misaligns rank r's buffers by multiples of shift * (r + 1).
};

/// Runs the scenarios in turn on one group of threads, and checks every byte in and around every
/// rank's buffers.
void run_scenarios(const std::vector<Scenario>& scenarios, int size, const Options& options,
                   const Upload& upload = in_host_memory);

/// Like run_scenarios(), for one rank of a group that has several hosts, and several ranks on some
/// hosts. Unless `choice` is automatic, the library must choose that algorithm for every call.
void run_scenarios_across_hosts(const std::vector<Scenario>& scenarios, Communicator& comm,
                                Algorithm choice = Algorithm::automatic,
                                const Upload& upload = in_host_memory);

struct RankData;

/// One rank's memory for one scenario, and its call in each form, for a test that chooses for
/// itself when to make the call and when to check.
class PreparedCall {
 public:
  PreparedCall() = default;
  PreparedCall(const PreparedCall&) = delete;
  PreparedCall& operator=(const PreparedCall&) = delete;
  virtual ~PreparedCall() = default;

  virtual void run(Communicator& comm) const = 0;
  virtual Work start(Communicator& comm) const = 0;
  virtual void enqueue(Communicator& comm, void* stream) const = 0;

  /// Checks every byte in and around the buffers.
  virtual void check() const = 0;
};

/// `data` is what an Oracle gives for the same `turn` and `rank`.
std::unique_ptr<PreparedCall> prepare_call(const Scenario& scenario, const RankData& data, int turn,
                                           int rank, const Upload& upload);

/// Every algorithm of every collective, even and uneven, and the fused and replica calls: at each
/// count and with each set of ranks in place. Roots and the other sets change from call to call.
std::vector<Scenario> every_algorithm(int size, const std::vector<std::size_t>& counts,
                                      const std::vector<RankSet>& in_place = {kAllRanks, kNoRanks});

/// One call or more of each collective, with about `bytes` in its largest buffer.
std::vector<Scenario> large_calls(int size, std::size_t bytes);

/// `model` with every type and built-in operator that it can have.
std::vector<Scenario> every_reduction(const Scenario& model);

/// every_reduction() of small calls that are not a plain allreduce.
std::vector<Scenario> every_reduction_in_other_forms();

/// `model` with every type and a custom operator, commutative and not.
std::vector<Scenario> every_custom_reduction(const Scenario& model);

/// Every form of every call that only moves data, with every type.
std::vector<Scenario> every_move(int size, std::size_t count);

/// Fused calls of hundreds of tensors: empty, small and too large to pack, and more than a bucket.
std::vector<Scenario> large_fusions(int size);

/// Scenarios in which every field is random. Those for a GPU have no custom operators.
std::vector<Scenario> random_scenarios(int size, int how_many, std::uint64_t seed,
                                       Memory memory = Memory::host);

/// For tests that take long: tls and uv carry the frames that tcp does, in the same tiles.
#define GLOO_ROCM_FOR_EACH_FRAMING(suite)                                                      \
  INSTANTIATE_TEST_SUITE_P(, suite,                                                            \
                           testing::Values(Transport::tcp, Transport::shm, Transport::fabric), \
                           [](const auto& test) { return std::string(to_string(test.param)); })

}  // namespace gloo_rocm
