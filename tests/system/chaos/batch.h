// A few calls that are drawn from a seed, with the results that they must have.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "gloo_rocm/gloo_rocm.h"
#include "tests/system/chaos/operand.h"

namespace gloo_rocm::chaos {

class WrongResult : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Batch {
 public:
  explicit Batch(Memory memory) : memory_(memory) {}

  /// All ranks pass the same seed. Throws WrongResult, or the first error once all calls have
  /// ended.
  void run(Communicator& comm, std::uint64_t seed);

  /// After an error the buffers are the caller's again. The first overwrites them, and the second
  /// throws WrongResult if anything else has done so since.
  void reclaim_buffers();
  void check_reclaimed_buffers();

 private:
  struct CheckedCall {
    CheckedCall(std::string call, Values given, Values wanted, Memory memory);

    std::string name;
    Values expected;
    Operand input, output;
    std::optional<Work> work;  // None if the call has thrown.
  };

  template <class Result>
  void start(Communicator& comm, Calls<Result>& calls, std::mt19937_64& generator);

  const Memory memory_;
  std::deque<CheckedCall> calls_;
  std::vector<Work> sends_;
};

}  // namespace gloo_rocm::chaos
