// One channel of the kernel that runs an enqueued send or receive.
//
// It tells the host that the stream has reached the message. The host matches the message, and
// answers with a ring: in pinned memory, or in a neighbour's window. The kernel then moves its
// piece of each chunk between the caller's buffer and that ring.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gloo_rocm/core/queue_memory.h"
#include "gloo_rocm/hip/block_kernels.h"
#include "gloo_rocm/hip/bounded_wait.h"

namespace gloo_rocm {

/// A channel's shared memory.
struct MessageShared {
  Piece pair[2];
  std::uint32_t has_failed;
};

template <class Block>
class MessageChannel {
 public:
  GLOO_ROCM_DEVICE MessageChannel(const MessageArguments& args, MessageShared& shared)
      : args_(args), shared_(shared) {}

  // Only the first thread talks to the host and the other end. The others just copy.
  GLOO_ROCM_DEVICE void run() {
    const bool leads = Block::thread() == 0;
    const std::uint64_t chunks = (args_.bytes + kChunkBytes - 1) / kChunkBytes;
    if (leads) await_route();
    GLOO_ROCM_KEEP_LOOP
    for (std::uint64_t chunk = 0; chunk < chunks; ++chunk) {
      if (leads && shared_.has_failed == 0) await_slot(chunk);
      Block::barrier();
      if (shared_.has_failed != 0) {
        poison_output(chunks);
        Block::finish_writes();
        break;
      }
      copy_pieces<Block>(shared_.pair, 2, shared_.pair[0].bytes, args_.alignment);
      Block::finish_writes();
      if (leads) Block::signal(count_in(route_.own), route_.base + chunk + 1);
    }
    if (leads) Block::signal(&args_.mailbox->ended[Block::channel()], run_);
  }

 private:
  GLOO_ROCM_DEVICE static std::uint64_t* count_in(ChunkCounts* counts) {
    return Block::reach(&counts->by_channel[Block::channel()].chunks);
  }

  template <class HasCome>
  GLOO_ROCM_DEVICE void await(HasCome has_come) {
    const KernelFailure failure = bounded_wait<Block>(
        args_.failure, has_come, [](std::uint32_t /*heartbeat*/) { return true; });
    shared_.has_failed = failure != KernelFailure::none ? 1 : 0;
    if (failure == KernelFailure::none) return;
    report<Block>(args_.failure, failure);
    // A collective that follows on the stream must not take the poison for data.
    if (QueueState* state = Block::read(&args_.failure.control->state))
      Block::write(&Block::reach(state)->has_failed, 1U);
  }

  GLOO_ROCM_DEVICE void await_route() {
    Mailbox& mailbox = *args_.mailbox;
    run_ = Block::read(&mailbox.ended[Block::channel()]) + 1;
    if (Block::channel() == 0) Block::signal(&mailbox.started, run_);
    await([&] { return Block::poll(&mailbox.routed) == run_; });
    if (shared_.has_failed == 0) route_ = mailbox.route;
    if (route_.ring == nullptr) shared_.has_failed = 1;
  }

  GLOO_ROCM_DEVICE void await_slot(std::uint64_t chunk) {
    if (!args_.is_send || chunk >= route_.slots) {
      const std::uint64_t needed = route_.base + chunk + 1 - (args_.is_send ? route_.slots : 0);
      const std::uint64_t* count = count_in(route_.other);
      await([&] { return Block::poll(count) >= needed; });
    }
    const Piece own = piece_of(args_.data + chunk * kChunkBytes, chunk);
    const auto slot = static_cast<unsigned>(chunk) % static_cast<unsigned>(route_.slots);
    const Piece in_ring = piece_of(route_.ring + slot * kChunkBytes, chunk);
    shared_.pair[args_.is_send ? 0 : 1] = in_ring;
    shared_.pair[args_.is_send ? 1 : 0] = own;
  }

  // This channel's piece of a chunk that lies at `data`.
  GLOO_ROCM_DEVICE Piece piece_of(std::byte* data, std::uint64_t chunk) const {
    const unsigned piece = unsigned{kChunkBytes} / args_.channels;
    const unsigned start = Block::channel() * piece;
    const std::uint64_t offset = chunk * kChunkBytes + start;
    if (offset >= args_.bytes) return {data, 0};
    const auto bytes =
        static_cast<unsigned>(args_.bytes - offset < piece ? args_.bytes - offset : piece);
    return {Block::reach(data + start, bytes), bytes};
  }

  GLOO_ROCM_DEVICE void poison_output(std::uint64_t chunks) const {
    GLOO_ROCM_KEEP_LOOP
    for (std::uint64_t chunk = 0; chunk < chunks && !args_.is_send; ++chunk)
      fill_piece<Block>(piece_of(args_.data + chunk * kChunkBytes, chunk), args_.failure.poison);
  }

  const MessageArguments& args_;
  MessageShared& shared_;
  std::uint32_t run_ = 0;
  MessageRoute route_{};
};

}  // namespace gloo_rocm
