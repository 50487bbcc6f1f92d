// One channel of the kernel that runs an enqueued send or receive. It moves its piece of each chunk
// between the caller's buffer and a ring, which is in the receiver's window or in pinned memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gloo_rocm/hip/block_kernels.h"
#include "gloo_rocm/hip/message_matching.h"

namespace gloo_rocm {

template <class Block>
class MessageChannel : private MessageMatching<Block> {
 public:
  GLOO_ROCM_DEVICE MessageChannel(const MessageArguments& args, MessageShared& shared)
      : MessageMatching<Block>(args, shared) {}

  // Only the first thread talks to the host and the other end. The others just copy.
  GLOO_ROCM_DEVICE void run() {
    const bool leads = Block::thread() == 0;
    if (leads) Base::find_route();
    GLOO_ROCM_KEEP_LOOP
    for (std::uint64_t chunk = 0; chunk < args_.chunks; ++chunk) {
      if (leads && shared_.has_route()) await_slot(chunk);
      Block::barrier();
      if (!shared_.has_route()) {
        poison_output();
        Block::finish_writes();
        break;
      }
      copy_pieces<Block>(shared_.pair, 2, shared_.pair[0].bytes, args_.alignment);
      Block::finish_writes();
      if (leads) Block::signal(count_in(shared_.route.own), shared_.route.base + chunk + 1);
    }
    if (leads) Base::end();
  }

 private:
  using Base = MessageMatching<Block>;
  using Base::args_;
  using Base::shared_;

  GLOO_ROCM_DEVICE static std::uint64_t* count_in(ChunkCounts* counts) {
    return Block::reach(&counts->by_channel[Block::channel()].chunks);
  }

  // A send starts only once no earlier message is left in the slots that it needs.
  GLOO_ROCM_DEVICE void await_slot(std::uint64_t chunk) {
    MessageRoute& route = shared_.route;
    if (!args_.is_send || chunk >= route.slots) {
      const std::uint64_t needed = route.base + chunk + 1 - (args_.is_send ? route.slots : 0);
      const std::uint64_t* count = count_in(route.other);
      Base::await_other_end([&] { return Block::poll(count) >= needed; },
                            /*may_be_recalled=*/false);
    }
    shared_.pair[args_.is_send ? 0 : 1] = piece_of(route.ring + route.slot * kChunkBytes, chunk);
    shared_.pair[args_.is_send ? 1 : 0] = piece_of(args_.data + chunk * kChunkBytes, chunk);
    route.slot = route.slot + 1 == route.slots ? 0 : route.slot + 1;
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

  GLOO_ROCM_DEVICE void poison_output() const {
    GLOO_ROCM_KEEP_LOOP
    for (std::uint64_t chunk = 0; chunk < args_.chunks && !args_.is_send; ++chunk)
      fill_piece<Block>(piece_of(args_.data + chunk * kChunkBytes, chunk), args_.failure.poison);
  }
};

/// The shared memory of a channel of a batch.
struct LaneShared {
  std::uint64_t entry[sizeof(LaneEntry) / sizeof(std::uint64_t)];
  MessageShared message;
};

/// Runs one channel of each message in a lane.
template <class Block>
GLOO_ROCM_DEVICE void run_lane(LaneEntry::Next next, LaneShared& shared) {
  const auto& entry = *reinterpret_cast<const LaneEntry*>(shared.entry);
  GLOO_ROCM_KEEP_LOOP
  while (const LaneEntry* pinned = Block::channel() == 0 ? next.for_first : next.for_others) {
    const auto* words = reinterpret_cast<const std::uint64_t*>(Block::reach(pinned));
    for (unsigned i = Block::thread(); i < sizeof entry / sizeof *words; i += Block::kThreads)
      store(shared.entry + i, Block::read(words + i));
    Block::barrier();
    MessageChannel<Block>(entry.message, shared.message).run();
    next = entry.next;
    Block::barrier();
  }
}

}  // namespace gloo_rocm
