// What starts every message on the fabric.
#pragma once

#include <array>
#include <cstdint>

#include "transport/links.h"

namespace gloo_rocm {

/// A link's message travels as fragments. Their positions count what the link has carried before,
/// and put them in order. The other kinds of message are headers alone, and may come in any order.
struct FabricHeader {
  enum class Kind : std::uint8_t {
    data,      ///< A fragment with a payload.
    offer,     ///< A fragment that stands for a whole message in a StagingRing.
    greeting,  ///< The first exchange. Send the counts.
    counts,    ///< It only carries the counts.
    query,     ///< Send the counts once all that lies before `position` has arrived.
    accept,    ///< Send the offered message in place, with `tag`.
    decline,   ///< Send the offered message in fragments.
    landed,    ///< The accepted message has arrived.
  };

  std::uint64_t key;  ///< The random number that the receiver has given the link.
  Label label;
  std::uint64_t size;  ///< Of the whole message.
  std::uint64_t position;

  /// Up to which positions the other direction has arrived and has been read, modulo 2^32.
  std::uint32_t arrived;
  std::uint32_t read;

  std::uint32_t tag;
  Kind kind;
  std::uint8_t is_query;  ///< If not 0, the fragment also stands for a query about its own end.
  std::array<std::uint8_t, 2> unused;
};

// So a payload starts on a cache line.
static_assert(sizeof(FabricHeader) == 64);

}  // namespace gloo_rocm
