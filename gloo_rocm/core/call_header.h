// What identifies one collective call. Every message carries it as its label, so that ranks which
// disagree get an error instead of a wrong answer.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>

#include "gloo_rocm/options.h"
#include "gloo_rocm/plan/algorithms.h"
#include "gloo_rocm/types.h"
#include "transport/links.h"

namespace gloo_rocm {

enum class Memory : std::uint8_t { host, device };

/// Which of the calls that run a collective it is.
enum class Form : std::uint8_t {
  plain,
  uneven,
  fused,
  replicas,
  start,  ///< The barrier that ends joining a group.
  split,
  negotiation,  ///< On which tagged collectives to run.
};

/// What the caller asked for. It has no padding, so equal signatures are equal bytes.
struct Signature {
  /// Of a share, if all are equal, and otherwise of everything. Where only two ranks know a share,
  /// each message has the count of its own.
  std::uint64_t count = 0;

  std::int16_t root = 0;
  Collective collective = Collective::allreduce;
  DataType type = DataType::uint8;
  ReduceOp op = ReduceOp::sum;
  Algorithm algorithm = Algorithm::automatic;
  Memory memory = Memory::host;
  Form form = Form::plain;

  bool is_pairwise() const { return form == Form::uneven && gloo_rocm::is_pairwise(collective); }
  bool operator==(const Signature&) const = default;
};

struct CallHeader {
  std::uint32_t sequence = 0;  ///< Counts a communicator's calls from 1, and wraps.
  std::uint32_t digest = 0;    ///< Of what else ranks must agree on: counts, factors and the like.
  Signature signature;

  /// A pairwise call as one of its messages shows it. An empty share goes with any type.
  CallHeader with_share(std::size_t bytes) const {
    CallHeader call = *this;
    call.signature.count = bytes == 0 ? 0 : bytes / size_of(signature.type);
    if (bytes == 0) call.signature.type = DataType::uint8;
    return call;
  }

  /// Whether they differ in nothing but their numbers.
  bool is_like(const CallHeader& other) const {
    return digest == other.digest &&
           std::memcmp(&signature, &other.signature, sizeof signature) == 0;
  }

  /// Whether two ranks' calls can be told from here to be the same.
  bool agrees_with(const CallHeader& other) const {
    return signature.is_pairwise() ? with_share(0).label() == other.with_share(0).label()
                                   : label() == other.label();
  }

  Label label() const { return std::bit_cast<Label>(*this); }
  static CallHeader of(const Label& label) { return std::bit_cast<CallHeader>(label); }
};

/// Whether call number `a` comes before `b`, though the numbers wrap.
inline bool precedes(std::uint32_t a, std::uint32_t b) {
  return static_cast<std::int32_t>(a - b) < 0;
}

/// "allgatherv".
std::string name_of(const Signature& signature);

/// "allreduce #1042 (bfloat16 x 13107200, sum)".
std::string describe(const CallHeader& call);

/// Says how the call that `self` expected a message of differs from the one that `peer` sent it.
std::string describe_disagreement(const std::string& self, CallHeader expected,
                                  const std::string& peer, CallHeader found);

}  // namespace gloo_rocm
