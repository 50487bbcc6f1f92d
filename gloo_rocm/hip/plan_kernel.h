// One channel of the kernel that runs an enqueued collective, from the table of core/plan_table.h.
//
// It takes the steps in the executor's order. For each, it waits for free slots, puts the step's
// sends into them and signals. Later it waits for the step's receives, combines them, and frees
// their slots. A channel shares no data with other channels, so no barrier spans the grid.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gloo_rocm/core/plan_table.h"
#include "gloo_rocm/hip/block_kernels.h"
#include "gloo_rocm/hip/bounded_wait.h"

namespace gloo_rocm {

/// A channel's shared memory.
struct PlanShared {
  std::uint64_t table[PlanArguments::kInlineWords];
  Piece pieces[kMostStagedPlaces];

  struct Neighbour {
    std::byte* window;
    NeighbourGates* gates;
    QueueState::Counts counts;
  } neighbours[kMaxNeighbours];

  // The step that is under way.
  std::uint64_t slice_start;
  std::uint32_t block_bytes;
  std::uint32_t piece_bytes;
  std::uint32_t lane;

  std::uint32_t calls;  ///< Including this launch's call.
  std::uint32_t runs;   ///< Including this run.
  std::uint32_t has_failed;
};

template <class Block>
class PlanChannel {
 public:
  GLOO_ROCM_DEVICE PlanChannel(const PlanArguments& args, PlanShared& shared)
      : args_(args), shared_(shared) {}

  GLOO_ROCM_DEVICE void run() {
    begin();
    if (args_.only_waits) return;
    const Geometry& geometry = args_.geometry;
    StepCursor finishing = args_.segment.finishing;
    StepCursor putting = args_.segment.putting;
    // Both phases share one call, because its code holds every reduction.
    GLOO_ROCM_KEEP_LOOP
    for (std::uint32_t half = 2 * args_.segment.first_action;
         half < 2 * args_.segment.end_action && !has_failed_; ++half) {
      const bool puts = half % 2 == 1;
      const std::uint32_t step = half / 2 - (puts ? 0 : geometry.lanes);
      if (step >= geometry.steps) continue;
      StepCursor cursor = puts ? putting : finishing;
      const std::uint32_t second_phase = entry<PhaseHeader>(cursor.round).end;
      if (begin_slice(cursor.slice)) run_phase(puts ? cursor.round : second_phase, puts, step);
      cursor.advance(geometry.lanes, entry<PhaseHeader>(second_phase).end, args_.end_of_rounds);
      if (puts) {
        putting = cursor;
      } else {
        finishing = cursor;
      }
    }
    const bool is_last = args_.segment.end_action == geometry.steps + geometry.lanes;
    if (!has_failed_) {
      end(is_last);
    } else if (is_last) {
      poison_output();
    }
  }

 private:
  // Shares the indices below `count` among the threads.
  template <class Visit>
  GLOO_ROCM_DEVICE static void in_parallel(unsigned count, Visit visit) {
    GLOO_ROCM_KEEP_LOOP
    for (unsigned index = Block::thread(); index < count; index += Block::kThreads) visit(index);
  }

  GLOO_ROCM_DEVICE QueueState& state() const { return *Block::reach(args_.state); }
  GLOO_ROCM_DEVICE QueueControl& control() const { return *args_.failure.control; }
  GLOO_ROCM_DEVICE unsigned rail() const {
    return Block::channel() / args_.geometry.channels_per_rail;
  }

  template <class Entry>
  GLOO_ROCM_DEVICE Entry entry(std::uint32_t index) const {
    struct {
      std::uint64_t at[kWordsOf<Entry>];
    } words;
    GLOO_ROCM_UNROLL
    for (unsigned i = 0; i < kWordsOf<Entry>; ++i) {
      if (index + i < PlanArguments::kInlineWords) {
        words.at[i] = shared_.table[index + i];
      } else {
        words.at[i] = Block::read(args_.far_table + index + i);
      }
    }
    return reinterpret<Entry>(words);
  }

  // All threads learn here whether any of them has failed. Another barrier must come before the
  // next failure.
  GLOO_ROCM_DEVICE void meet() {
    Block::barrier();
    has_failed_ = shared_.has_failed != 0;
  }

  GLOO_ROCM_DEVICE void begin() {
    in_parallel(PlanArguments::kInlineWords, [&](unsigned i) {
      if (i < args_.table_words) shared_.table[i] = args_.table[i];
    });
    if (Block::thread() == 0) take_turn();
    meet();
    in_parallel(args_.neighbours, [&](unsigned i) {
      shared_.neighbours[i] = {state().neighbours[i].window, state().neighbours[i].gates,
                               state().counts[Block::channel()][i]};
    });
    if (Block::thread() == Block::kThreads - 1 && !has_failed_ && !args_.only_waits) {
      shared_.calls = state().calls + args_.starts_call;
      shared_.runs = state().runs + 1;
      if (args_.needs_proxy && Block::channel() == 0) {
        announce();
        Block::signal(&control().proxied_run, shared_.runs);
      }
    }
  }

  // A failure is final, so a launch that fails never gives the lock back. A replay may come after
  // the communicator has been destroyed, when only the host's word shows that.
  GLOO_ROCM_DEVICE void take_turn() {
    shared_.has_failed = 0;
    const auto is_healthy = [&] { return Block::read(&state().has_failed) == 0; };
    const bool was_healthy = is_healthy();
    const bool is_aborted =
        args_.is_captured && Block::read(&control().heartbeat) == QueueControl::kAbort;
    std::uint64_t free = std::uint64_t{args_.turn - 1} << 32;
    const auto has_turn = [&] {
      const std::uint64_t found =
          Block::exchange(&state().lock, free, free | (args_.only_waits ? 0 : args_.id));
      if (found == free || static_cast<std::uint32_t>(found) == args_.id) return true;
      if (args_.is_captured) free = found >> 32 << 32;
      return !was_healthy || is_aborted;
    };
    const KernelFailure failure = bounded_wait<Block>(
        args_.failure, has_turn, [&](std::uint32_t /*heartbeat*/) { return is_healthy(); });
    if (failure != KernelFailure::none) {
      fail(failure);
    } else if (!was_healthy || is_aborted) {
      fail(KernelFailure::aborted);
    }
  }

  GLOO_ROCM_DEVICE void end(bool is_last) {
    Block::barrier();
    in_parallel(args_.neighbours, [&](unsigned i) {
      state().counts[Block::channel()][i] = shared_.neighbours[i].counts;
    });
    // The next launch may be on another stream, and start as soon as the lock is free.
    Block::finish_writes();
    if (Block::thread() != 0) return;
    if (Block::channel() == 0) Block::write(&control().progress, progress_mark());
    if (!is_last) return;
    if (args_.needs_proxy) Block::write(&control().steps_put[Block::channel()], 0U);
    const unsigned channels = args_.geometry.rails * args_.geometry.channels_per_rail;
    if (channels > 1) {
      Block::fence_within_gpu();
      if (Block::add(&state().exits, 1) != channels - 1) return;
      state().exits = 0;
    }
    state().calls = shared_.calls;
    state().runs = shared_.runs;
    GLOO_ROCM_KEEP_LOOP
    for (unsigned each = 0; args_.needs_proxy && each < args_.geometry.rails; ++each)
      Block::write(&control().steps_moved[each].count, 0U);
    std::uint64_t free = std::uint64_t{args_.turn} << 32;
    if (args_.is_captured) free = Block::read(&state().lock) >> 32 << 32;
    Block::fence_within_gpu();
    if (!args_.is_captured) Block::write(&control().turns.count, args_.turn);
    Block::write(&state().lock, free);
  }

  GLOO_ROCM_DEVICE std::uint32_t progress_mark() const {
    return (shared_.runs << 16) + args_.segment.end_action;
  }

  GLOO_ROCM_DEVICE void announce() const {
    const auto number = static_cast<std::uint32_t>(args_.label.words[0] + shared_.calls);
    Block::write(&control().current, std::uint64_t{number} << 32 | args_.id);
  }

  // Returns whether this is the first failure, which alone is reported.
  GLOO_ROCM_DEVICE bool note_failure() {
    Block::write(&shared_.has_failed, 1U);
    return Block::read(&state().has_failed) == 0 && Block::add(&state().has_failed, 1) == 0;
  }

  GLOO_ROCM_DEVICE void fail(KernelFailure cause) {
    if (note_failure()) report<Block>(args_.failure, cause);
  }

  // Returns false if this channel's rail has no such slice.
  GLOO_ROCM_DEVICE bool begin_slice(std::uint32_t slice_of_rail) {
    const Geometry& geometry = args_.geometry;
    const std::uint32_t slice = slice_of_rail * geometry.rails + rail();
    if (slice >= geometry.slices) return false;
    Block::barrier();
    if (Block::thread() == 0) {
      const bool is_last = slice + 1 == geometry.slices;
      shared_.slice_start = slice * geometry.slice_bytes;
      shared_.block_bytes = is_last ? geometry.last_block_bytes : geometry.block_bytes;
      shared_.piece_bytes = is_last ? geometry.last_piece_bytes : geometry.piece_bytes;
      shared_.lane = slice_of_rail % geometry.lanes;
    }
    Block::barrier();
    return true;
  }

  GLOO_ROCM_DEVICE void run_phase(std::uint32_t start, bool puts, std::uint32_t step) {
    const auto header = entry<PhaseHeader>(start);
    const bool awaits_proxy = header.is_proxied && !puts;
    in_parallel(header.transfers + (awaits_proxy ? 1 : 0), [&](unsigned i) {
      i < header.transfers ? await(entry<Transfer>(start + 1 + i), puts) : await_proxy(step);
    });
    meet();
    if (has_failed_) return;

    GLOO_ROCM_KEEP_LOOP
    for (std::uint32_t next = start + 1 + header.transfers; next < header.end;) {
      const auto instruction = entry<InstructionHeader>(next);
      run_instruction(instruction, next + 1);
      next += 1 + instruction.places;
      puts&& next == header.end ? Block::finish_writes() : Block::barrier();
    }
    // A slot's loads have all returned by the barrier, so freeing the slot needs no fence.
    in_parallel(header.transfers + (header.is_proxied && puts ? 1 : 0), [&](unsigned i) {
      i < header.transfers ? conclude(entry<Transfer>(start + 1 + i), puts)
                           : Block::signal(&control().steps_put[Block::channel()], step + 1);
    });
  }

  // Transfers.

  GLOO_ROCM_DEVICE Signal& signal_in(unsigned owner, unsigned writer) const {
    auto* header = reinterpret_cast<WindowHeader*>(shared_.neighbours[owner].window);
    return *Block::reach(&header->signals[Block::channel()][writer]);
  }

  // The two ranks of a pairwise transfer may have different numbers of slices.
  GLOO_ROCM_DEVICE bool is_skipped(Transfer transfer) const {
    return args_.is_pairwise && shared_.slice_start > 0 &&
           share_of(transfer.is_of_output, transfer.share).bytes <= shared_.slice_start;
  }

  GLOO_ROCM_DEVICE LabelWords label_of(Transfer transfer) const {
    const std::uint64_t first = args_.label.words[0];
    LabelWords label{{first >> 32 << 32 | static_cast<std::uint32_t>(first + shared_.calls),
                      args_.label.words[1], args_.label.words[2]}};
    if (!args_.is_pairwise) return label;
    const std::uint64_t bytes = share_of(transfer.is_of_output, transfer.share).bytes;
    label.words[1] = bytes >> args_.element_shift;
    if (bytes == 0) label.words[2] = args_.last_label_word_if_empty;
    return label;
  }

  GLOO_ROCM_DEVICE unsigned slot_of(std::uint64_t count) const {
    return static_cast<unsigned>(args_.slots == 2 ? count % 2 : count % kMaxSlots);
  }

  // Waits for a free slot at the neighbour, or for the neighbour's data.
  GLOO_ROCM_DEVICE void await(Transfer transfer, bool puts) {
    if (is_skipped(transfer)) return;
    const unsigned neighbour = transfer.neighbour;
    const QueueState::Counts counts = shared_.neighbours[neighbour].counts;
    const Signal& signal = signal_in(args_.self, neighbour);
    bool was_long = false;
    const KernelFailure failure = bounded_wait<Block>(
        args_.failure,
        [&] {
          return puts ? Block::poll(&signal.acked) + args_.slots > counts.sent
                      : Block::poll(&signal.sent) > counts.received;
        },
        [&](std::uint32_t heartbeat) {
          was_long = true;
          announce();
          Block::signal(&control().awaited[neighbour], heartbeat);
          return Block::read(&state().has_failed) == 0;
        });
    if (failure != KernelFailure::none) return fail(failure);
    if (was_long) {
      Block::write(&control().awaited[neighbour], 0U);
      const auto transfers = static_cast<std::uint32_t>(counts.sent + counts.received);
      Block::write(&control().progress, progress_mark() + transfers + 1);
    }

    const LabelWords own = label_of(transfer);
    if (puts)
      return write_label(signal_in(neighbour, args_.self).labels[slot_of(counts.sent)], own);
    const std::uint64_t* words = signal.labels[slot_of(counts.received)].words;
    const LabelWords found{{Block::read(words), Block::read(words + 1), Block::read(words + 2)}};
    const bool agrees = found.words[0] == own.words[0] && found.words[1] == own.words[1] &&
                        found.words[2] == own.words[2];
    if (agrees || !note_failure()) return;
    announce();
    write_label(control().expected, own);
    write_label(control().found, found);
    Block::write(&control().disagreeing_neighbour, neighbour);
    report<Block>(args_.failure, KernelFailure::wrong_label);
  }

  GLOO_ROCM_DEVICE static void write_label(LabelWords& to, const LabelWords& label) {
    GLOO_ROCM_UNROLL
    for (unsigned i = 0; i < 3; ++i) Block::write(&to.words[i], label.words[i]);
  }

  GLOO_ROCM_DEVICE void await_proxy(std::uint32_t step) {
    const KernelFailure failure = bounded_wait<Block>(
        args_.failure, [&] { return Block::poll(&control().steps_moved[rail()].count) > step; },
        [&](std::uint32_t /*heartbeat*/) { return Block::read(&state().has_failed) == 0; });
    if (failure != KernelFailure::none) fail(failure);
  }

  // Tells the neighbour that its slot is filled, or that it may fill this rank's slot again.
  GLOO_ROCM_DEVICE void conclude(Transfer transfer, bool puts) {
    if (is_skipped(transfer)) return;
    PlanShared::Neighbour& neighbour = shared_.neighbours[transfer.neighbour];
    Signal& signal = signal_in(transfer.neighbour, args_.self);
    puts ? Block::signal(&signal.sent, ++neighbour.counts.sent)
         : Block::write(&signal.acked, ++neighbour.counts.received);
    if (neighbour.gates == nullptr || Block::channel() != 0) return;
    NeighbourGates& own = *Block::reach(shared_.neighbours[args_.self].gates);
    NeighbourGates& other = *Block::reach(neighbour.gates);
    Block::add(&(puts ? own.free_slots : own.filled_slots)[transfer.neighbour].count, UINT32_MAX);
    Block::add(&(puts ? other.filled_slots : other.free_slots)[args_.self].count, 1);
  }

  // Places and instructions.

  GLOO_ROCM_DEVICE Extent share_of(bool is_of_output, std::uint32_t share) const {
    const SideArguments& side = is_of_output ? args_.output : args_.input;
    if (side.table != 0) return entry<Extent>(side.table + share * kWordsOf<Extent>);
    return {side.data + share * side.stride, side.bytes};
  }

  // This channel's piece of a block. Only a piece of the caller's buffers can be cut short.
  GLOO_ROCM_DEVICE Piece locate(Place place) const {
    using Kind = Place::Kind;
    const Geometry& geometry = args_.geometry;
    const std::uint32_t piece = shared_.piece_bytes;
    const std::uint32_t start = Block::channel() % geometry.channels_per_rail * piece;
    const auto at_most = [](std::uint64_t end, std::uint64_t from, std::uint32_t most) {
      return end <= from ? 0 : end - from < most ? static_cast<std::uint32_t>(end - from) : most;
    };
    std::uint32_t bytes = at_most(shared_.block_bytes, start, piece);
    const std::uint64_t in_blocks = std::uint64_t{place.index} * shared_.block_bytes + start;
    std::byte* data = nullptr;
    if (place.kind <= Kind::output) {
      const Extent whole = share_of(place.kind == Kind::output, args_.has_shares ? place.index : 0);
      const std::uint64_t offset = shared_.slice_start + (args_.has_shares ? start : in_blocks);
      bytes = at_most(whole.bytes, offset, bytes);
      data = whole.data + (bytes > 0 ? offset : 0);
    } else if (place.kind == Kind::scratch) {
      const std::uint32_t lane = Block::channel() * geometry.lanes + shared_.lane;
      data = args_.scratch + (lane * args_.scratch_slots * geometry.piece_bytes) +
             (place.index * piece);
    } else if (place.kind <= Kind::peer_window) {
      const bool is_own = place.kind == Kind::own_window;
      const unsigned owner = is_own ? args_.self : place.neighbour;
      const QueueState::Counts& counts = shared_.neighbours[place.neighbour].counts;
      const unsigned ring = Block::channel() * (args_.neighbours - 1) +
                            index_in_window(is_own ? place.neighbour : args_.self, owner);
      const unsigned slot = ring * args_.slots + slot_of(is_own ? counts.received : counts.sent);
      data = shared_.neighbours[owner].window + kSlotsStart + (slot * args_.slot_bytes) +
             (place.index * piece);
    } else {
      data = args_.proxy_buffers +
             proxy_buffer_start(rail(), shared_.lane, place.kind == Kind::from_proxy) + in_blocks;
    }
    return {bytes > 0 ? Block::reach(data, bytes) : data, bytes};
  }

  GLOO_ROCM_DEVICE void run_instruction(InstructionHeader instruction, std::uint32_t first) {
    const unsigned count = instruction.places;
    const unsigned staged = count < kMostStagedPlaces ? count : kMostStagedPlaces;
    std::byte** unstaged = nullptr;
    if (count > staged)
      unstaged = Block::reach(args_.unstaged + Block::channel() * args_.most_places);
    // Of the places that are not staged, only the rank's own input can cut the target short.
    GLOO_ROCM_KEEP_LOOP
    for (unsigned done = 0; done < count; done = done == 0 ? staged : count) {
      in_parallel(done == 0 ? staged : count - staged, [&](unsigned i) {
        const auto place = entry<Place>(first + done + i);
        const Piece piece = locate(place);
        if (done == 0) {
          shared_.pieces[i] = piece;
        } else {
          unstaged[i] = piece.data;
          if (place.kind <= Place::Kind::output) shared_.pieces[0].bytes = piece.bytes;
        }
      });
      Block::barrier();
    }

    Reducer reducer{Reducer::kCopy, {}};
    if (instruction.reducer != InstructionHeader::kCopies)
      reducer = entry<Reducer>(args_.end_of_rounds + instruction.reducer * kWordsOf<Reducer>);
    if (reducer.instance == Reducer::kCopy) {
      in_parallel(count / 2, [&](unsigned i) {
        Piece* pair = shared_.pieces + 2 * i;
        if (pair[1].bytes < pair[0].bytes) pair[0].bytes = pair[1].bytes;
        if (pair[0].data == pair[1].data) pair[0].bytes = 0;
      });
      Block::barrier();
      return copy_pieces<Block>(shared_.pieces, count);
    }

    unsigned bytes = UINT32_MAX;
    unsigned address_bits = 0;
    GLOO_ROCM_KEEP_LOOP
    for (unsigned i = 0; i < staged; ++i) {
      bytes = shared_.pieces[i].bytes < bytes ? shared_.pieces[i].bytes : bytes;
      address_bits |= low_bits(shared_.pieces[i].data);
    }
    const unsigned packed_bytes = address_bits == 0 && staged == count ? bytes & -16U : 0;
    reduce_pieces<Block>(static_cast<unsigned>(reducer.instance),
                         {shared_.pieces,
                          unstaged,
                          staged - 1,
                          count - 1,
                          bytes,
                          packed_bytes,
                          {reducer.scaling, args_.format}});
  }

  // Each channel fills only its own pieces. Other channels may still be sending theirs, which in
  // place are their input.
  GLOO_ROCM_DEVICE void poison_output() {
    GLOO_ROCM_KEEP_LOOP
    for (std::uint32_t slice = 0; begin_slice(slice); ++slice) {
      GLOO_ROCM_KEEP_LOOP
      for (std::uint32_t block = 0; block < args_.poisoned_blocks; ++block) {
        if (block != args_.spared_block)
          fill_piece<Block>(locate({block, Place::Kind::output, 0}), args_.failure.poison);
      }
    }
  }

  const PlanArguments& args_;
  PlanShared& shared_;
  bool has_failed_ = false;  // The same in all threads.
};

}  // namespace gloo_rocm
