// Memory that is bound to one peer and one slot, for either sending or receiving.
#pragma once

#include <cstddef>

namespace gloo {
namespace transport {

/// Its waits last for the context's timeout, or for ever if that is kNoTimeout.
class Buffer {
 public:
  Buffer(int slot, void* ptr, std::size_t size) : slot_(slot), ptr_(ptr), size_(size) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  virtual ~Buffer() = default;

  /// Writes into the peer's receive buffer for the slot, at `roffset`, as soon as that exists.
  virtual void send(std::size_t offset, std::size_t length, std::size_t roffset = 0) = 0;
  void send() { send(0, size_); }

  /// Each consumes one send that has ended, or one write that has arrived.
  virtual void waitSend() = 0;
  virtual void waitRecv() = 0;

 protected:
  int slot_;
  void* ptr_;
  std::size_t size_;
};

}  // namespace transport
}  // namespace gloo
