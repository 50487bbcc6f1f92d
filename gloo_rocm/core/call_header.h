// The header that identifies one collective call. Every transfer of the call carries the header as
// its label, so that ranks which disagree get an error instead of a wrong answer.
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

/// Enqueued calls have `stream`. They are numbered apart from the others.
enum class Memory : std::uint8_t { host, device, stream };

/// Which variant of a collective a call is: allgather is `plain`, and allgatherv is `uneven`.
enum class Form : std::uint8_t {
  plain,
  uneven,
  fused,
  replicas,
  premultiplied,  ///< With Reduction::premultiplied_sum().
  wrapping,       ///< With Reduction::wrapping_average(), for integers.
  start,          ///< The barrier that ends joining a group.
  split,
  negotiation,  ///< Decides which tagged collectives run next.
};

/// What the caller asked for. It has no padding, so equal signatures are equal bytes.
struct Signature {
  /// The elements of one share if all shares are equal, and otherwise those of the whole call. In a
  /// pairwise call, the label of each transfer has the count of the share that it carries.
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
  std::uint32_t digest = 0;    ///< A hash of what else ranks must agree on, such as counts.
  Signature signature;

  /// The header for one share of a pairwise call. An empty share matches any type.
  CallHeader with_share(std::size_t bytes) const {
    CallHeader header = *this;
    header.signature.count = bytes == 0 ? 0 : bytes / size_of(signature.type);
    if (bytes == 0) header.signature.type = DataType::uint8;
    return header;
  }

  /// Whether the two headers differ in nothing but their sequence numbers.
  bool is_like(const CallHeader& other) const {
    return digest == other.digest &&
           std::memcmp(&signature, &other.signature, sizeof signature) == 0;
  }

  /// Whether two ranks are in the same call. In a pairwise call, their counts may differ.
  bool agrees_with(const CallHeader& other) const {
    return signature.is_pairwise() ? with_share(0).label() == other.with_share(0).label()
                                   : label() == other.label();
  }

  Label label() const { return std::bit_cast<Label>(*this); }
  static CallHeader of(const Label& label) { return std::bit_cast<CallHeader>(label); }
};

/// Whether sequence number `a` comes before `b`, allowing for wrap-around.
inline bool precedes(std::uint32_t a, std::uint32_t b) {
  return static_cast<std::int32_t>(a - b) < 0;
}

/// For example "allgatherv".
std::string name_of(const Signature& signature);

/// For example "allreduce #1042 (bfloat16 x 13107200, sum)".
std::string describe(const CallHeader& header);

/// Says how the header that `self` expected differs from the header that `peer` sent.
std::string describe_disagreement(const std::string& self, CallHeader expected,
                                  const std::string& peer, CallHeader found);

}  // namespace gloo_rocm
