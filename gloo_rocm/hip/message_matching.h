// How a channel of the message kernel finds the other end of its message, and waits for it. One
// thread of each channel does all of this.
//
// Between neighbours the kernels match their messages in order, and the sender's first channel
// chooses the path: the receiver's window, unless the host recalls the send. Any other message is
// matched by the host, which answers with a ring in pinned memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gloo_rocm/core/message_arguments.h"
#include "gloo_rocm/hip/bounded_wait.h"

namespace gloo_rocm {

/// A channel's shared memory.
struct MessageShared {
  enum class Path : std::uint32_t { undecided, window, host, cancelled, failed };

  Piece pair[2];
  MessageRoute route;
  Path path;
  std::uint32_t has_asked_host;
  std::uint32_t run;  ///< Among those that the host matches.

  GLOO_ROCM_DEVICE bool has_route() const {
    return path < Path::cancelled && route.ring != nullptr;
  }
};

template <class Block>
class MessageMatching {
 protected:
  using Path = MessageShared::Path;

  GLOO_ROCM_DEVICE MessageMatching(const MessageArguments& args, MessageShared& shared)
      : args_(args), shared_(shared) {}

  GLOO_ROCM_DEVICE void find_route() {
    shared_.path = args_.pair.state == nullptr ? Path::host : Path::undecided;
    shared_.has_asked_host = 0;
    // The host cannot hold back a replay, which may come even after the rings have been freed.
    if (args_.is_captured && Block::channel() == 0 &&
        Block::read(&args_.failure.control->are_replays_stopped) != 0)
      fail(KernelFailure::aborted);
    if (shared_.path == Path::undecided) await_turn();
    if (shared_.path == Path::undecided) decide();
    if (shared_.path == Path::host) await_host();
    if (shared_.path != Path::window) return;
    MessageRoute& route = shared_.route;
    route.ring = args_.pair.ring;
    route.own = args_.is_send ? &args_.pair.other->written : &args_.pair.other->read;
    route.other = args_.is_send ? &args_.pair.own->read : &args_.pair.own->written;
    route.base = order().chunks;
    route.slots = args_.pair.slots;
    route.slot = order().slot;
  }

  /// Waits for the neighbour's kernel, or for the host in its place. Returns false after a failure,
  /// or if the host recalls the message and `may_be_recalled`.
  template <class HasCome>
  GLOO_ROCM_DEVICE bool await_other_end(HasCome has_come, bool may_be_recalled) {
    Mailbox& mailbox = *args_.mailbox;
    bool was_long = false;
    bool is_recalled = false;
    const auto on_check = [&](std::uint32_t heartbeat) {
      if (shared_.path == Path::host) return true;
      was_long = true;
      Block::write(&mailbox.reached, Block::read(&own().reached));
      Block::signal(&mailbox.awaited, heartbeat);
      is_recalled =
          may_be_recalled && Block::read(&mailbox.recalled) == Block::read(&mailbox.long_waits) + 1;
      return !is_recalled && is_healthy();
    };
    const KernelFailure failure = bounded_wait<Block>(args_.failure, has_come, on_check);
    if (failure != KernelFailure::none && !is_recalled) [[unlikely]] {
      fail(failure);
    } else if (was_long) [[unlikely]] {
      Block::write(&mailbox.awaited, 0U);
      Block::signal(&mailbox.long_waits, Block::read(&mailbox.long_waits) + 1);
    }
    return failure == KernelFailure::none;
  }

  /// A failure is final, so a kernel that fails never gives the lock back. But it does end its run,
  /// or else the next replay would take that run's route for its own.
  GLOO_ROCM_DEVICE void end() {
    if (args_.pair.state != nullptr && shared_.path != Path::failed) leave_order();
    if (shared_.has_asked_host != 0)
      Block::signal(&args_.mailbox->ended[Block::channel()], shared_.run);
  }

  const MessageArguments& args_;
  MessageShared& shared_;

 private:
  GLOO_ROCM_DEVICE MessageOrder& order() const { return *Block::reach(args_.pair.order); }
  GLOO_ROCM_DEVICE MessageSignals& own() const { return *Block::reach(args_.pair.own); }
  GLOO_ROCM_DEVICE MessageSignals& other() const { return *Block::reach(args_.pair.other); }

  GLOO_ROCM_DEVICE bool is_healthy() const {
    return Block::read(&Block::reach(args_.pair.state)->has_failed) == 0;
  }

  // A collective that follows on the stream must not take the poison for data.
  GLOO_ROCM_DEVICE bool note_failure() {
    shared_.path = Path::failed;
    QueueState* state = Block::read(&args_.failure.control->state);
    return state == nullptr || mark_failed<Block>(*Block::reach(state));
  }

  GLOO_ROCM_DEVICE void fail(KernelFailure cause) {
    if (note_failure()) report<Block>(args_.failure, cause);
  }

  GLOO_ROCM_DEVICE std::uint64_t held_lock() const { return args_.pair.id << 2; }

  // The first channel takes the lock. The others wait until that channel has put the path there.
  GLOO_ROCM_DEVICE void await_turn() {
    const auto has_come = [&] {
      if (!is_healthy()) return true;
      if (Block::channel() == 0) return Block::exchange(&order().lock, 0, held_lock()) == 0;
      const std::uint64_t path = Block::poll(&order().lock) ^ held_lock();
      shared_.path = static_cast<Path>(path < 4 ? path : 0);
      return shared_.path != Path::undecided;
    };
    const KernelFailure failure = bounded_wait<Block>(
        args_.failure, has_come, [](std::uint32_t /*heartbeat*/) { return true; });
    if (failure != KernelFailure::none || !is_healthy()) [[unlikely]]
      fail(failure != KernelFailure::none ? failure : KernelFailure::aborted);
  }

  GLOO_ROCM_DEVICE void decide() {
    if (args_.pair.gate != nullptr)
      Block::add(&Block::reach(args_.pair.gate)->count, args_.is_send ? 1 : UINT32_MAX);

    const std::uint64_t number = order().messages + 1;
    const std::uint64_t end = order().chunks + args_.chunks;
    if (!args_.is_send) Block::write(&other().reached, number);
    const auto can_start = [&] {
      if (!args_.is_send) return Block::poll(&own().decided) >= number;
      return end <= Block::poll(&own().consumed) + args_.pair.slots ||
             Block::poll(&own().reached) >= number;
    };
    const bool has_started =
        order().is_cancelled == 0 && await_other_end(can_start, /*may_be_recalled=*/true);
    if (shared_.path == Path::failed) return;
    args_.is_send ? announce_path(number, has_started) : learn_path(number, has_started);
    if (args_.channels == 1 || shared_.path == Path::failed) return;
    Block::fence_within_gpu();
    Block::write(&order().lock, held_lock() | static_cast<std::uint32_t>(shared_.path));
  }

  GLOO_ROCM_DEVICE void announce_path(std::uint64_t number, bool has_started) {
    shared_.path = has_started ? Path::window : Path::host;
    if (has_started) {
      MessageSignals::Envelope& envelope = other().envelopes[order().slot];
      Block::write(&envelope.number, number);
      Block::write(&envelope.bytes, args_.bytes);
    }
    Block::signal(&other().decided, number);
  }

  GLOO_ROCM_DEVICE void learn_path(std::uint64_t number, bool has_started) {
    shared_.path = Path::cancelled;
    if (!has_started) return;
    const MessageSignals::Envelope& envelope = own().envelopes[order().slot];
    const std::uint64_t bytes = Block::read(&envelope.bytes);
    shared_.path = Block::read(&envelope.number) == number ? Path::window : Path::host;
    if (shared_.path == Path::host || bytes == args_.bytes || !note_failure()) [[likely]]
      return;
    QueueControl& control = *args_.failure.control;
    Block::write(&control.expected.words[0], args_.bytes);
    Block::write(&control.found.words[0], bytes);
    Block::write(&control.disagreeing_neighbour, args_.pair.neighbour);
    report<Block>(args_.failure, KernelFailure::wrong_size);
  }

  GLOO_ROCM_DEVICE void await_host() {
    Mailbox& mailbox = *args_.mailbox;
    const std::uint32_t run = shared_.run = Block::read(&mailbox.ended[Block::channel()]) + 1;
    shared_.has_asked_host = 1;
    if (Block::channel() == 0) Block::signal(&mailbox.started, run);
    const auto has_come = [&] { return Block::poll(&mailbox.routed) == run; };
    if (await_other_end(has_come, /*may_be_recalled=*/false)) shared_.route = mailbox.route;
  }

  // The last channel to end lets the next message start.
  GLOO_ROCM_DEVICE void leave_order() {
    if (args_.channels > 1) {
      Block::fence_within_gpu();
      if (Block::add(&order().exits, 1) != args_.channels - 1) return;
      order().exits = 0;
    }
    const std::uint64_t number = order().messages + 1;
    order().is_cancelled = shared_.path == Path::cancelled ? 1 : 0;
    if (shared_.path != Path::cancelled) order().messages = number;
    if (shared_.path == Path::window) {
      const std::uint64_t chunks = shared_.route.base + args_.chunks;
      order().chunks = chunks;
      order().slot = shared_.route.slot;
      if (!args_.is_send) Block::write(&other().consumed, chunks);
    }
    Block::fence_within_gpu();
    Block::write(&order().lock, std::uint64_t{0});
    if (shared_.path != Path::host) Block::write(&args_.mailbox->last_ended, number);
  }
};

}  // namespace gloo_rocm
