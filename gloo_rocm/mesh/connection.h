// A link that the service thread has made, on its way to the engine.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "gloo_rocm/plan/tiling.h"
#include "support/text.h"
#include "transport/shm/segment.h"
#include "transport/stream.h"

namespace gloo_rocm {

/// Two ranks have a link for each, so that none holds up another. `collectives` is the first
/// rail's, and the values after it are the other rails'.
enum class Traffic : std::uint8_t { messages, tagged_collectives, collectives };
inline constexpr int kTraffics = 2 + kMaxRails;

constexpr int index_of(Traffic traffic) {
  return static_cast<int>(traffic);
}

/// Only untagged collectives have other rails than 0.
constexpr Traffic on_rail(Traffic traffic, int rail) {
  return static_cast<Traffic>(index_of(traffic) + rail);
}

/// Messages and tagged collectives count as the first rail's, since one thread drives them all.
constexpr int rail_of(Traffic traffic) {
  return traffic < Traffic::collectives ? 0 : index_of(traffic) - index_of(Traffic::collectives);
}

inline std::string describe(Traffic traffic) {
  if (rail_of(traffic) > 0) return concat("rail ", rail_of(traffic));
  if (traffic == Traffic::tagged_collectives) return "tagged collectives";
  return traffic == Traffic::messages ? "messages" : "collectives";
}

struct Connection {
  Traffic traffic = Traffic::collectives;
  int peer = 0;

  /// Either an encrypted stream, or a socket.
  std::unique_ptr<Stream> stream{};
  Descriptor socket{};

  /// Set if the socket is a Unix one.
  std::shared_ptr<Segment> own_memory{};
  std::shared_ptr<Segment> their_memory{};
};

}  // namespace gloo_rocm
