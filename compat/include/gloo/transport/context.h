// The connected part of a context. Its buffers share it, and so may outlive the context.
#pragma once

#include <cstddef>
#include <memory>

#include "gloo/compat/chrono.h"
#include "gloo/transport/pair.h"
#include "gloo/transport/unbound_buffer.h"

namespace gloo {
namespace compat {
struct Request;
}

namespace transport {

class Context {
 public:
  Context(int own_rank, int group_size) : rank(own_rank), size(group_size) {}
  virtual ~Context() = default;

  const int rank;
  const int size;

  /// Null for this rank itself.
  virtual std::unique_ptr<Pair>& getPair(int peer) = 0;
  virtual std::unique_ptr<UnboundBuffer> createUnboundBuffer(void* ptr, std::size_t bytes) = 0;

  virtual void setTimeout(std::chrono::milliseconds timeout) = 0;
  virtual std::chrono::milliseconds getTimeout() const = 0;

  // The next two functions are additions to Gloo's API.
  virtual void run(const compat::Request& collective) = 0;
  virtual void close() = 0;
};

}  // namespace transport
}  // namespace gloo
