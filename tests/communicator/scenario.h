// One collective call with known inputs and a known result, for host and device tests alike.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "gloo_rocm/gloo_rocm.h"
#include "gloo_rocm/plan/algorithms.h"
#include "tests/reference.h"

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

struct Scenario {
  Collective collective = Collective::allreduce;
  Algorithm algorithm = Algorithm::automatic;
  DataType type = DataType::bfloat16;
  ReduceOp op = ReduceOp::sum;
  std::size_t count = 0;
  int root = 0;
  bool is_in_place = true;
  std::size_t shift = 0;  ///< Misaligns rank r's output by shift * (r + 1) bytes.
};

/// Runs the scenarios in turn on one group of threads, and checks every byte in and around every
/// rank's buffers.
void play(const std::vector<Scenario>& scenarios, int size, const Options& options,
          const Upload& upload = in_host_memory);

/// Every algorithm at each count, in place and out of place, with changing roots.
std::vector<Scenario> every_algorithm(int size, const std::vector<std::size_t>& counts);

/// An allreduce for every type and operator.
std::vector<Scenario> every_reduction(std::size_t count);

/// Draws everything that a scenario has.
std::vector<Scenario> random_scenarios(int size, int how_many, std::uint64_t seed);

}  // namespace gloo_rocm
