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

namespace gloo_rocm::chaos {

class WrongResult : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Batch {
 public:
  /// All ranks pass the same seed. Throws WrongResult, or the first error once all calls have
  /// ended.
  void run(Communicator& comm, std::uint64_t seed);

  /// After an error the buffers are the caller's again. The first overwrites them, and the second
  /// throws WrongResult if anything else has done so since.
  void reclaim_buffers();
  void check_reclaimed_buffers() const;

 private:
  using Values = std::vector<std::uint32_t>;

  struct CheckedCall {
    std::string name;
    Values input, output, expected;
    std::optional<Work> work{};  // None if the call has thrown.
  };

  template <class Result>
  void start(Communicator& comm, Calls<Result>& calls, std::mt19937_64& generator);

  std::deque<CheckedCall> calls_;
  std::vector<Work> sends_;
};

}  // namespace gloo_rocm::chaos
