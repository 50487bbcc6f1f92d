// How a link gets at the payload of a message, wherever that payload lies.
#pragma once

#include <memory>

#include "gloo_rocm/plan/tiling.h"
#include "transport/staging_ring.h"

namespace gloo_rocm {

/// Presents a message's memory to a link, one chunk at a time. Even an empty message has a chunk.
class ChunkStager {
 public:
  ChunkStager() = default;
  ChunkStager(const ChunkStager&) = delete;
  ChunkStager& operator=(const ChunkStager&) = delete;
  virtual ~ChunkStager() = default;

  virtual bool is_on_device() const = 0;

  /// Whether chunk() may be read for a send, or written for a receive. After a receive's last
  /// chunk: whether the message is complete.
  virtual bool is_ready() = 0;

  /// The current chunk, in host memory.
  virtual Extent chunk() const = 0;

  /// The ring in which the chunks lie, if any.
  virtual const StagingRing* ring() const { return nullptr; }

  /// Call it when the link is done with the chunk. Returns false if that was the last.
  virtual bool next() = 0;
};

/// The payload of an enqueued message, which a running kernel serves.
class QueuedPayload {
 public:
  virtual std::unique_ptr<ChunkStager> make_stager() = 0;

 protected:
  ~QueuedPayload() = default;
};

}  // namespace gloo_rocm
