// What identifies one collective call. Every message carries it as its label, so that ranks which
// disagree get an error instead of a wrong answer.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>

#include "gloo_rocm/options.h"
#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/types.h"
#include "transport/links.h"

namespace gloo_rocm {

enum class Memory : std::uint8_t { host, device };

/// What the caller asked for. It has no padding, so equal signatures are equal bytes.
struct Signature {
  std::uint64_t count = 0;
  std::int16_t root = 0;
  Collective collective = Collective::allreduce;
  DataType type = DataType::uint8;
  ReduceOp op = ReduceOp::sum;
  Algorithm algorithm = Algorithm::automatic;
  Memory memory = Memory::host;
  std::uint8_t unused = 0;

  auto words() const { return std::bit_cast<std::array<std::uint64_t, 2>>(*this); }
  bool operator==(const Signature& other) const { return words() == other.words(); }
};

struct Call {
  std::uint64_t sequence = 0;  ///< Counts a communicator's calls from 1.
  Signature signature;

  Label label() const { return {sequence, signature.words()[0], signature.words()[1]}; }
  static Call of(const Label& label) { return std::bit_cast<Call>(label); }
};

/// "allreduce #1042 (bfloat16 x 13107200, sum)".
std::string describe(const Call& call);

}  // namespace gloo_rocm
