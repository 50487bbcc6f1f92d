// How a channel of the plan kernel waits for its neighbours and for the proxy, signals them, and
// fails. One thread does all of one transfer.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gloo_rocm/hip/bounded_wait.h"
#include "gloo_rocm/hip/plan_shared.h"

namespace gloo_rocm {

template <class Block>
class PlanTransfers {
 protected:
  GLOO_ROCM_DEVICE PlanTransfers(const PlanArguments& args, PlanShared& shared)
      : args_(args), shared_(shared) {}

  GLOO_ROCM_DEVICE QueueState& state() const { return *Block::reach(args_.state); }
  GLOO_ROCM_DEVICE QueueControl& control() const { return *args_.failure.control; }
  GLOO_ROCM_DEVICE PlanShared::Phase& phase() const { return shared_.phases[ended_phases_ % 2]; }

  /// Reads what the last launch has left for one neighbour, and with the first for all.
  GLOO_ROCM_DEVICE void load_state(unsigned neighbour) {
    const std::uint32_t calls = state().calls;
    const std::uint32_t runs = state().runs;
    const std::uint32_t acked =
        args_.window == nullptr ? 0 : Block::read(&signal_in(args_.window, neighbour).acked);
    // For a temporary struct, clang would give each thread scratch memory or shared memory.
    PlanShared::Neighbour& loaded = shared_.neighbours[neighbour];
    const NeighbourMemory memory = state().neighbours[neighbour];
    loaded.counts = state().counts[Block::channel()][neighbour];
    loaded.window = memory.window;
    loaded.gates = memory.gates;
    loaded.acked = acked;
    if (neighbour != 0) return;
    shared_.calls = calls + args_.starts_call;
    shared_.runs = runs + 1;
  }

  GLOO_ROCM_DEVICE Extent share_of(bool is_of_output, std::uint32_t share) const {
    const SideArguments& side = is_of_output ? args_.output : args_.input;
    if (side.table == 0) [[likely]]
      return {side.data + share * side.stride, side.bytes};
    return table_entry<Block, Extent>(args_, shared_.table, side.table + share * kWordsOf<Extent>);
  }

  /// The slot for the next transfer to or from a neighbour.
  GLOO_ROCM_DEVICE std::byte* slot_for(unsigned neighbour, bool puts) const {
    const PlanShared::Neighbour& other = shared_.neighbours[neighbour];
    const unsigned ring =
        Block::channel() * (args_.neighbours - 1) +
        (puts ? index_in_window(args_.self, neighbour) : index_in_window(neighbour, args_.self));
    const unsigned slot =
        ring * args_.slots + (puts ? other.counts.sent : other.counts.received).slot;
    return (puts ? other.window : args_.window) + kSlotsStart + (slot * args_.slot_bytes);
  }

  /// Waits for a free slot at the neighbour, or for the neighbour's data.
  GLOO_ROCM_DEVICE void await(Transfer transfer, unsigned index) {
    PlanShared::BegunTransfer& begun = shared_.transfers[index];
    LabelWords label = args_.label;
    label.words[0] = label.words[0] >> 32 << 32 | call_number();
    if (args_.is_pairwise) [[unlikely]] {
      // The two ranks may have different numbers of slices.
      const std::uint64_t bytes = share_of(transfer.is_of_output, transfer.share).bytes;
      begun.neighbour = PlanShared::kSkipped;
      if (phase().slice.offset > 0 && bytes <= phase().slice.offset) return;
      label.words[1] = bytes >> args_.element_shift;
      if (bytes == 0) label.words[2] = args_.last_label_word_if_empty;
    }
    begun = {transfer.neighbour, hash_of(label)};

    const bool puts = phase().puts != 0;
    PlanShared::Neighbour& other = shared_.neighbours[transfer.neighbour];
    const Signal& signal = signal_in(args_.window, transfer.neighbour);
    const QueueState::Count count = puts ? other.counts.sent : other.counts.received;
    std::uint64_t filled = 0;
    const auto has_come = [&] {
      if (puts) return count.transfers - (other.acked = Block::poll(&signal.acked)) < args_.slots;
      filled = Block::poll(&signal.filled[count.slot]);
      return static_cast<std::uint32_t>(filled) == count.transfers + 1;
    };
    const bool has_credit = puts && count.transfers - other.acked < args_.slots;
    if (!has_credit && !await_neighbour(transfer.neighbour, count.transfers, has_come)) return;
    if (puts) return write_label(signal_in(other.window, args_.self).labels[count.slot], label);
    if (filled >> 32 != begun.label_hash) [[unlikely]]
      report_disagreement(transfer.neighbour, label, signal.labels[count.slot]);
  }

  GLOO_ROCM_DEVICE void await_proxy() {
    const std::uint32_t* moved = &control().steps[Block::channel()].moved.count;
    const KernelFailure failure = bounded_wait<Block>(
        args_.failure, [&] { return Block::poll(moved) >= phase().steps_moved; },
        [&](std::uint32_t /*heartbeat*/) { return Block::read(&state().has_failed) == 0; });
    if (failure != KernelFailure::none) fail(failure);
  }

  /// Moves on to the neighbour's next slot. Call it once the phase has located all its pieces.
  GLOO_ROCM_DEVICE void count_transfer(unsigned index) {
    const auto [neighbour, label_hash] = shared_.transfers[index];
    PlanShared::EndedTransfer& ended = shared_.ended_transfers[index];
    ended.neighbour = neighbour;
    if (neighbour == PlanShared::kSkipped) return;
    QueueState::Counts& counts = shared_.neighbours[neighbour].counts;
    QueueState::Count& count = phase().puts ? counts.sent : counts.received;
    const std::uint32_t slot = ended.slot = count.slot;
    const std::uint32_t transfers = count.transfers + 1;
    count = {transfers, slot + 1 == args_.slots ? 0 : slot + 1};
    ended.signal = std::uint64_t{label_hash} << 32 | transfers;
  }

  /// Tells the neighbour that its slot is filled, or that it may fill this rank's slot again.
  GLOO_ROCM_DEVICE void notify(unsigned index, bool puts) {
    const PlanShared::EndedTransfer& ended = shared_.ended_transfers[index];
    const unsigned neighbour = ended.neighbour;
    if (neighbour == PlanShared::kSkipped) return;
    const PlanShared::Neighbour& other = shared_.neighbours[neighbour];
    Signal& signal = signal_in(other.window, args_.self);
    puts ? Block::signal(&signal.filled[ended.slot], ended.signal)
         : Block::write(&signal.acked, static_cast<std::uint32_t>(ended.signal));

    if (other.gates == nullptr || Block::channel() != 0) [[likely]]
      return;
    NeighbourGates& own = *Block::reach(shared_.neighbours[args_.self].gates);
    NeighbourGates& theirs = *Block::reach(other.gates);
    Block::add(&(puts ? own.free_slots : own.filled_slots)[neighbour].count, UINT32_MAX);
    Block::add(&(puts ? theirs.filled_slots : theirs.free_slots)[args_.self].count, 1);
  }

  /// Tells the host which call is running.
  GLOO_ROCM_DEVICE void announce() const {
    Block::write(&control().current, std::uint64_t{call_number()} << 32 | args_.id);
  }

  /// `mark` differs from the last that this run has given.
  GLOO_ROCM_DEVICE void note_progress(std::uint32_t mark) const {
    Block::write(&control().progress, (shared_.runs << 20) + mark);
  }

  GLOO_ROCM_DEVICE void fail(KernelFailure cause) {
    if (cause == KernelFailure::yielded) return Block::write(&shared_.has_failed, 1U);
    if (note_failure()) report<Block>(args_.failure, cause);
  }

  const PlanArguments& args_;
  PlanShared& shared_;
  unsigned ended_phases_ = 0;

 private:
  GLOO_ROCM_DEVICE static Signal& signal_in(std::byte* window, unsigned writer) {
    auto* header = reinterpret_cast<WindowHeader*>(window);
    return *Block::reach(&header->signals[Block::channel()][writer]);
  }

  GLOO_ROCM_DEVICE std::uint32_t call_number() const {
    return static_cast<std::uint32_t>(args_.label.words[0]) + shared_.calls + shared_.refusals;
  }

  // The hash arrives with the signal, so a receiver reads the label only to report it.
  GLOO_ROCM_DEVICE static std::uint32_t hash_of(const LabelWords& label) {
    std::uint64_t hash = 0;
    GLOO_ROCM_UNROLL
    for (const std::uint64_t word : label.words) {
      hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
      hash ^= hash >> 32;
    }
    return static_cast<std::uint32_t>(hash * 0xbf58476d1ce4e5b9U >> 32);
  }

  GLOO_ROCM_DEVICE static void write_label(LabelWords& to, const LabelWords& label) {
    GLOO_ROCM_UNROLL
    for (unsigned i = 0; i < 3; ++i) Block::write(&to.words[i], label.words[i]);
  }

  template <class HasCome>
  GLOO_ROCM_DEVICE bool await_neighbour(unsigned neighbour, std::uint32_t transfers,
                                        HasCome has_come) {
    bool was_long = false;
    const KernelFailure failure =
        bounded_wait<Block>(args_.failure, has_come, [&](std::uint32_t heartbeat) {
          was_long = true;
          announce();
          Block::signal(&control().awaited[neighbour], heartbeat);
          return Block::read(&state().has_failed) == 0;
        });
    if (failure != KernelFailure::none) [[unlikely]] {
      if (failure == KernelFailure::yielded) Block::write(&control().awaited[neighbour], 1U);
      fail(failure);
    } else if (was_long) [[unlikely]] {
      Block::write(&control().awaited[neighbour], 0U);
      note_progress(2 * transfers + phase().puts);
    }
    return failure == KernelFailure::none;
  }

  GLOO_ROCM_DEVICE bool note_failure() {
    Block::write(&shared_.has_failed, 1U);
    return mark_failed<Block>(state());
  }

  GLOO_ROCM_DEVICE void report_disagreement(unsigned neighbour, const LabelWords& own,
                                            const LabelWords& theirs) {
    if (!note_failure()) return;
    announce();
    write_label(control().expected, own);
    write_label(control().found, {{Block::read(&theirs.words[0]), Block::read(&theirs.words[1]),
                                   Block::read(&theirs.words[2])}});
    Block::write(&control().disagreeing_neighbour, neighbour);
    report<Block>(args_.failure, KernelFailure::wrong_label);
  }
};

}  // namespace gloo_rocm
