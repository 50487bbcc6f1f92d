// A collective or a message whose arguments have been translated, and which has yet to start.
#pragma once

#include <cstdint>

#include "rccl/rank.h"

namespace gloo_rocm::rccl {

struct Call {
  enum class Kind : std::uint8_t {
    allreduce,
    reduce,
    broadcast,
    allgather,
    reduce_scatter,
    gather,
    scatter,
    all_to_all,
    all_to_allv,
    send,
    recv
  };

  Kind kind;
  Rank::Use rank;
  void* stream;
  bool is_on_device = false;
  int peer = 0;  ///< Or the root.
  Reduction op{};

  // Without their kind of memory. A buffer that this rank does not need is empty.
  ConstBuffer input{};
  Buffer output{};

  // For an all_to_allv, the shares within those two.
  std::vector<ConstBuffer> inputs{};
  std::vector<Buffer> outputs{};
  std::vector<std::byte> copy{};  ///< Of inputs on the host that overlap the outputs.

  bool is_message() const { return kind >= Kind::send; }
  bool is_to_itself() const { return is_message() && peer == rank.comm().rank(); }
  ConstBuffer message() const { return kind == Kind::send ? input : ConstBuffer(output); }

  /// Sets `is_on_device`, and makes host memory ready for the call. Throws InvalidArgument if the
  /// buffers are not alike or are null, and UsageError for host memory in a capture.
  void find_memory();

  /// For a call that is not going to start. The other ranks must not pair it with the next.
  void skip() const;

  /// The first is for GPU memory, and the other two are for host memory.
  void enqueue(void* on_stream) const;
  void run() const;
  Work start() const;
};

}  // namespace gloo_rocm::rccl
