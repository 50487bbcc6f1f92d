// One peer of a context, as the maker of buffers that are bound to it.
#pragma once

#include <cstddef>
#include <memory>

#include "gloo/common/logging.h"
#include "gloo/transport/buffer.h"
#include "gloo/transport/unbound_buffer.h"

namespace gloo {
namespace transport {

class Pair {
 public:
  virtual ~Pair() = default;

  /// These slots are apart from those of unbound buffers. Each has one receive buffer at a time.
  virtual std::unique_ptr<Buffer> createSendBuffer(int slot, void* ptr, std::size_t size) = 0;
  virtual std::unique_ptr<Buffer> createRecvBuffer(int slot, void* ptr, std::size_t size) = 0;

  /// A hint that changes nothing: a wait always polls briefly, and then sleeps.
  void setSync(bool /*sync*/, bool /*busyPoll*/) {}

  /// Closes the whole context.
  virtual void close() = 0;
};

}  // namespace transport
}  // namespace gloo
