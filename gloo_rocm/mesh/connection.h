// A link that the service thread has made, on its way to the engine.
#pragma once

#include <cstdint>
#include <memory>

#include "transport/shm/segment.h"
#include "transport/stream.h"

namespace gloo_rocm {

/// Two ranks have a link for each, so that neither holds up the other.
enum class Traffic : std::uint8_t { collectives, messages };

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
