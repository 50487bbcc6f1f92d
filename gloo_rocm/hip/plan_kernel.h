// One channel of the kernel that runs an enqueued collective, from the table of core/plan_table.h.
//
// It takes the steps in the executor's order. For each, it waits for free slots, puts the step's
// sends into them and signals. Later it waits for the step's receives, combines them, and frees
// their slots. A channel shares no data with other channels, so no barrier spans the grid.
//
// The latency of a small call is that of single threads between the barriers. So different warps
// wait, work out addresses, signal the last phase and find the next, all at the same time. What
// they find is kept in shared memory, which leaves the registers to the reductions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gloo_rocm/core/plan_table.h"
#include "gloo_rocm/hip/block_kernels.h"
#include "gloo_rocm/hip/bounded_wait.h"
#include "gloo_rocm/hip/plan_shared.h"
#include "gloo_rocm/hip/plan_transfers.h"

namespace gloo_rocm {

template <class Block>
class PlanChannel : private PlanTransfers<Block> {
 public:
  GLOO_ROCM_DEVICE PlanChannel(const PlanArguments& args, PlanShared& shared)
      : PlanTransfers<Block>(args, shared) {}

  GLOO_ROCM_DEVICE void run() {
    if (args_.resumes && position().rest.end_action == 0) [[unlikely]]
      return;
    bool is_healthy = begin();
    if (args_.only_waits) return;
    GLOO_ROCM_KEEP_LOOP
    while (is_healthy && phase().end != 0)
      is_healthy = !(args_.failure.yields && ended_phases_ == kMostPhasesAtOnce) && run_phase();
    const bool is_last = args_.segment.end_action == args_.geometry.steps + args_.geometry.lanes;
    if (args_.failure.yields) [[unlikely]]
      save_position(/*is_done=*/is_healthy);
    if (is_healthy) {
      end(is_last);
    } else if (is_last && args_.poisoned_blocks > 0) [[unlikely]] {
      poison_output();
    }
  }

 private:
  using Base = PlanTransfers<Block>;
  using Base::args_;
  using Base::control;
  using Base::ended_phases_;
  using Base::phase;
  using Base::shared_;
  using Base::state;

  // Each job starts in a warp of its own. The first threads wait for the transfers.
  static constexpr unsigned kFirstStager = Block::kThreads / 8;
  static constexpr unsigned kReducerStager = Block::kThreads / 8 * 5;
  static constexpr unsigned kFirstNotifier = Block::kThreads / 8 * 6;
  static constexpr unsigned kFinder = Block::kThreads - 1;

  // A host that cancels a kernel has to wait for it, so a kernel that yields does not run for long.
  static constexpr unsigned kMostPhasesAtOnce = 256;

  // Shares the indices below `count` among the threads from `first` on.
  template <class Visit>
  GLOO_ROCM_DEVICE static void in_parallel(unsigned count, Visit visit, unsigned first = 0) {
    GLOO_ROCM_KEEP_LOOP
    for (unsigned i = Block::thread() - first; i < count && Block::thread() >= first;
         i += Block::kThreads - first)
      visit(i);
  }

  template <class Entry>
  GLOO_ROCM_DEVICE Entry entry(std::uint32_t index) const {
    return table_entry<Block, Entry>(args_, shared_.table, index);
  }

  // Returns false if the launch has failed.
  GLOO_ROCM_DEVICE bool begin() {
    if (Block::thread() == 0) take_turn();
    // A launch without a turn must not read its window, which may be gone after a failure.
    static_assert(kMaxNeighbours <= 32, "one warp loads all neighbours");
    Block::warp_barrier();
    in_parallel(args_.neighbours, [&](unsigned i) {
      if (shared_.has_turn != 0 && !args_.only_waits) Base::load_state(i);
    });
    in_parallel(
        PlanArguments::kInlineWords, [&](unsigned i) { shared_.table[i] = args_.table[i]; },
        kFirstStager);
    if (Block::thread() == kReducerStager) {
      shared_.refusals =
          args_.is_captured ? Block::read(&control().steps[Block::channel()].refusals) : 0;
      shared_.exit = ends_silently() ? QueueState::kSilentExit + 1 : 1;
    }
    // The table of a kernel that yields may be gone once the kernel has been cancelled.
    if (Block::thread() == (args_.failure.yields ? kFinder : kFirstNotifier))
      shared_.is_called_off = is_called_off();
    if (Block::thread() == kFinder && !(args_.failure.yields && shared_.is_called_off != 0))
      find_first_phase();
    Block::barrier();
    if (shared_.is_called_off != 0) [[unlikely]] {
      if (Block::thread() == 0) Base::fail(KernelFailure::aborted);
      return false;
    }
    if (shared_.has_turn == 0) return false;
    if (args_.needs_proxy && !args_.failure.yields && !args_.only_waits && Block::channel() == 0 &&
        Block::thread() == kFirstNotifier) [[unlikely]] {
      Base::announce();
      Block::signal(&control().proxied_run, shared_.runs);
    }
    return true;
  }

  GLOO_ROCM_DEVICE ChannelPosition& position() const { return state().positions[Block::channel()]; }

  // The counts change only when a phase ends, and may not even have been loaded before.
  GLOO_ROCM_DEVICE void save_position(bool is_done) {
    if (!is_done && ended_phases_ > 0) save_counts();
    if (Block::thread() != 0) return;
    position() = phase().before;
    if (is_done) position().rest.end_action = 0;
    if (is_done || ended_phases_ > 0) Block::write(&control().has_moved, 1U);
    if (!is_done) Block::write(&control().has_yielded, 1U);
  }

  GLOO_ROCM_DEVICE void save_counts() {
    in_parallel(args_.neighbours, [&](unsigned i) {
      state().counts[Block::channel()][i] = shared_.neighbours[i].counts;
    });
  }

  // The host can refuse to enqueue a call after a failure, but it cannot stop a replay. One channel
  // asks for all, because they would otherwise take turns on the bus.
  GLOO_ROCM_DEVICE bool is_called_off() const {
    if (args_.failure.yields) [[unlikely]] {
      CancelToken token = args_.cancel_token;
      token.verdict = Block::reach(token.verdict);
      return is_cancelled(token, Block::channel() == 0);
    }
    return args_.is_captured && Block::channel() == 0 &&
           Block::read(&control().are_replays_stopped) != 0;
  }

  GLOO_ROCM_DEVICE bool ends_silently() const {
    if (!args_.may_end_silently || Block::channel() != 0) return false;
    const std::uint64_t followed = Block::read(&control().followed_turns);
    return args_.turn - static_cast<std::uint32_t>(followed) < followed >> 32;
  }

  // A failure is final, so a launch that fails never gives the lock back.
  GLOO_ROCM_DEVICE void take_turn() {
    shared_.has_failed = 0;
    // The answer is needed only at the end, so this read overlaps the first try of the lock.
    std::uint32_t failures = Block::read(&state().has_failed);
    std::uint64_t free = std::uint64_t{args_.turn - 1} << 32;
    const auto has_turn = [&] {
      // The last launch tells the host after it has freed the lock. Waiting for the lock alone
      // would let the next launch's count arrive first.
      if (args_.only_waits) [[unlikely]]
        return Block::poll(&control().turns.count) == args_.turn - 1;
      const std::uint64_t found = Block::exchange(&state().lock, free, free | args_.id);
      if (found == free || static_cast<std::uint32_t>(found) == args_.id) return true;
      if (args_.is_captured) free = found >> 32 << 32;
      return false;
    };
    const KernelFailure failure = bounded_wait<Block>(
        args_.failure,
        [&] { return has_turn() || (failures = Block::read(&state().has_failed)) != 0; },
        [](std::uint32_t /*heartbeat*/) { return true; });
    shared_.has_turn = failure == KernelFailure::none && failures == 0;
    if (shared_.has_turn == 0) [[unlikely]]
      Base::fail(failures == 0 ? failure : KernelFailure::aborted);
  }

  // The next launch may be on another stream, and start as soon as the lock is free. The writes to
  // the host come last, so that no fence waits for them.
  GLOO_ROCM_DEVICE void end(bool is_last) {
    save_counts();
    Block::finish_writes();
    if (Block::thread() != 0) return;
    if (!is_last) return Base::note_progress(args_.segment.end_action);
    if (args_.needs_proxy) {
      QueueControl::Steps& steps = control().steps[Block::channel()];
      Block::write(&steps.put, 0U);
      Block::write(&steps.moved.count, 0U);
    }
    const unsigned channels = args_.geometry.channels();
    std::uint32_t exits = 0;
    if (channels > 1) {
      Block::fence_within_gpu();
      exits = Block::add(&state().exits, shared_.exit);
      if (exits % QueueState::kSilentExit != channels - 1) return;
      state().exits = 0;
    }
    state().calls = shared_.calls;
    state().runs = shared_.runs;
    std::uint64_t free = std::uint64_t{args_.turn} << 32;
    if (args_.is_captured) free = Block::read(&state().lock) >> 32 << 32;
    Block::fence_within_gpu();
    Block::write(&state().lock, free);
    if (((exits | shared_.exit) & QueueState::kSilentExit) != 0) return;
    args_.is_captured ? Block::write(&control().progress, shared_.runs)
                      : Block::write(&control().turns.count, args_.turn);
  }

  // The table is not in shared memory yet.
  GLOO_ROCM_DEVICE void find_first_phase() {
    const std::uint32_t per_rail = args_.geometry.channels_per_rail;
    shared_.rail = args_.geometry.rails == 1 ? 0 : Block::channel() / per_rail;
    shared_.piece_index = Block::channel() - shared_.rail * per_rail;
    shared_.next.rest = args_.segment;
    shared_.next.is_half_done = 0;
    if (args_.resumes) [[unlikely]]
      shared_.next = position();
    find_phase(phase(), args_.table);
  }

  // Describes the next phase that has work for this channel's rail, or sets its `end` to 0.
  GLOO_ROCM_DEVICE void find_phase(PlanShared::Phase& found, const std::uint64_t* table) {
    const Geometry& geometry = args_.geometry;
    if (args_.failure.yields) [[unlikely]]
      found.before = shared_.next;
    KernelSegment& rest = shared_.next.rest;
    std::uint32_t next_action = rest.first_action;
    bool is_half_done = shared_.next.is_half_done != 0;
    found.end = 0;
    GLOO_ROCM_KEEP_LOOP
    while (next_action < rest.end_action) {
      const bool is_second = is_half_done;
      const std::uint32_t action = is_second ? next_action++ : next_action;
      is_half_done = !is_second;
      // The bus to the host works both ways at once, so half of the channels put first.
      const bool puts_first = args_.may_put_first && Block::channel() % 2 == 1 &&
                              action * geometry.rails + shared_.rail < geometry.slices &&
                              action >= geometry.lanes;
      const bool puts = is_second != puts_first;
      const std::uint32_t step = puts ? action : action - geometry.lanes;
      if (step >= geometry.steps) continue;
      StepCursor& cursor = puts ? rest.putting : rest.finishing;
      const StepCursor here = cursor;
      const auto first = table_entry<Block, PhaseHeader>(args_, table, here.round);
      const auto second = table_entry<Block, PhaseHeader>(args_, table, first.end);
      cursor.advance(geometry.lanes, second.end, args_.end_of_rounds);
      const PhaseHeader header = puts ? first : second;
      const std::uint32_t start = (puts ? here.round : first.end) + 1;
      if ((start == header.end && !header.is_proxied) || !find_slice(found.slice, here.slice))
        continue;
      found.start = start;
      found.end = header.end;
      found.transfers = header.transfers;
      found.puts = puts;
      found.steps_moved = header.is_proxied && !is_second ? action - geometry.lanes + 1 : 0;
      found.steps_put = header.is_proxied && is_second ? action + 1 : 0;
      break;
    }
    rest.first_action = next_action;
    shared_.next.is_half_done = is_half_done;
  }

  // Returns false if this channel's rail has no such slice.
  GLOO_ROCM_DEVICE bool find_slice(PlanShared::Slice& found, std::uint32_t slice_of_rail) const {
    const Geometry& geometry = args_.geometry;
    const std::uint32_t slice = slice_of_rail * geometry.rails + shared_.rail;
    if (slice >= geometry.slices) return false;
    const bool is_last = slice + 1 == geometry.slices;
    const std::uint32_t block = is_last ? geometry.last_block_bytes : geometry.block_bytes;
    const std::uint32_t piece = is_last ? geometry.last_piece_bytes : geometry.piece_bytes;
    const std::uint32_t start = shared_.piece_index * piece;
    found = {slice * geometry.slice_bytes,
             block,
             piece,
             start,
             bytes_between(start, block, piece),
             lane_of(slice_of_rail, geometry.lanes)};
    return true;
  }

  // Returns false if any thread has failed. No barrier follows the signals, whose fence is slow.
  GLOO_ROCM_DEVICE bool run_phase() {
    in_parallel(phase().transfers + (phase().steps_moved != 0 ? 1 : 0), [&](unsigned i) {
      if (i < phase().transfers) [[likely]]
        return Base::await(entry<Transfer>(phase().start + i), i);
      Base::await_proxy();
    });
    if (Block::thread() == kFinder)
      find_phase(shared_.phases[(ended_phases_ + 1) % 2], shared_.table);
    std::uint32_t next = phase().start + phase().transfers;
    GLOO_ROCM_KEEP_LOOP
    for (;;) {
      if (next < phase().end) stage(next);
      Block::barrier();
      if (shared_.has_failed != 0) return false;
      if (next == phase().end) break;
      run_instruction(entry<InstructionHeader>(next).places);
      // Reading these back saves two registers during a reduction.
      next = shared_.next_instruction;
      ended_phases_ = shared_.ended_phases;
      if (next == phase().end) break;
      Block::barrier();
    }

    const std::uint32_t transfers = phase().transfers;
    const std::uint32_t steps_put = phase().steps_put;
    const bool puts = phase().puts != 0;
    in_parallel(transfers, [&](unsigned i) { Base::count_transfer(i); }, kFirstNotifier);
    // A slot's loads have all returned by the barrier, so freeing the slot needs no fence.
    puts ? Block::finish_writes() : Block::barrier();
    const auto notify = [&](unsigned i) {
      i < transfers ? Base::notify(i, puts)
                    : Block::signal(&control().steps[Block::channel()].put, steps_put);
    };
    in_parallel(transfers + (steps_put != 0 ? 1 : 0), notify, kFirstNotifier);
    ++ended_phases_;
    return true;
  }

  // What there is of the `most` bytes from `start` on, in memory that has `end` bytes.
  GLOO_ROCM_DEVICE static std::uint32_t bytes_between(std::uint64_t start, std::uint64_t end,
                                                      std::uint32_t most) {
    return end <= start ? 0 : end - start < most ? static_cast<std::uint32_t>(end - start) : most;
  }

  // This channel's piece of a block. Only a piece of the caller's buffers can be cut short.
  GLOO_ROCM_DEVICE Piece locate(Place place) const {
    using Kind = Place::Kind;
    const PlanShared::Slice& slice = phase().slice;
    const std::uint64_t in_blocks = std::uint64_t{place.index} * slice.block_bytes + slice.start;
    const std::uint32_t in_pieces = place.index * slice.piece_bytes;
    Piece piece{nullptr, slice.bytes};
    if (place.kind <= Kind::output) {
      const Extent whole =
          Base::share_of(place.kind == Kind::output, args_.has_shares ? place.index : 0);
      const std::uint64_t offset = slice.offset + (args_.has_shares ? slice.start : in_blocks);
      piece.bytes = bytes_between(offset, whole.bytes, piece.bytes);
      piece.data = whole.data + (piece.bytes > 0 ? offset : 0);
    } else if (place.kind == Kind::scratch) {
      const std::uint32_t lane = Block::channel() * args_.geometry.lanes + slice.lane;
      piece.data = args_.scratch + (lane * args_.scratch_lane_bytes + in_pieces);
    } else if (place.kind <= Kind::peer_window) {
      piece.data = Base::slot_for(place.neighbour, place.kind == Kind::peer_window) + in_pieces;
    } else {
      piece.data = args_.proxy_buffers + in_blocks +
                   proxy_buffer_start(shared_.rail, slice.lane, place.kind == Kind::from_proxy);
    }
    if (piece.bytes > 0) piece.data = Block::reach(piece.data, piece.bytes);
    return piece;
  }

  GLOO_ROCM_DEVICE std::byte** unstaged() const {
    return args_.unstaged + Block::channel() * args_.most_places;
  }

  GLOO_ROCM_DEVICE void stage(std::uint32_t start) {
    const auto instruction = entry<InstructionHeader>(start);
    const auto stage_place = [&](unsigned i) {
      const Piece piece = locate(entry<Place>(start + 1 + i));
      if (i < kMostStagedPlaces) {
        shared_.pieces[i] = piece;
      } else {
        *Block::reach(unstaged() + (i - kMostStagedPlaces)) = piece.data;
      }
      if (i == instruction.sized_by) shared_.reduced_bytes = piece.bytes;
    };
    in_parallel(instruction.places, stage_place, kFirstStager);
    if (Block::thread() != kReducerStager) return;
    shared_.next_instruction = start + 1 + instruction.places;
    shared_.ended_phases = ended_phases_;
    shared_.instance = Reducer::kCopy;
    if (instruction.reducer == InstructionHeader::kCopies) return;
    const auto reducer =
        entry<Reducer>(args_.end_of_rounds + instruction.reducer * kWordsOf<Reducer>);
    shared_.instance = static_cast<std::uint32_t>(reducer.instance);
    store(shared_.parameters, KernelParameters{reducer.scaling, args_.format});
  }

  GLOO_ROCM_DEVICE void run_instruction(unsigned places) {
    if (shared_.instance == Reducer::kCopy) {
      copy_pieces<Block>(shared_.pieces, places, phase().slice.bytes, args_.alignment);
    } else {
      const bool is_staged = places <= kMostStagedPlaces;
      const unsigned bytes = shared_.reduced_bytes;
      reduce_pieces<Block>(
          shared_.instance,
          {shared_.pieces, is_staged ? nullptr : Block::reach(unstaged()), places - 1, bytes,
           is_staged && args_.alignment.of_addresses == sizeof(Pack) ? bytes & -16U : 0,
           *reinterpret_cast<const KernelParameters*>(shared_.parameters)});
    }
  }

  // Each channel fills only its own pieces. Other channels may still be sending theirs, which in
  // place are their input.
  GLOO_ROCM_DEVICE void poison_output() {
    GLOO_ROCM_KEEP_LOOP
    for (std::uint32_t slice = 0;
         slice * args_.geometry.rails + shared_.rail < args_.geometry.slices; ++slice) {
      Block::barrier();
      if (Block::thread() == kFinder) find_slice(phase().slice, slice);
      Block::barrier();
      GLOO_ROCM_KEEP_LOOP
      for (std::uint32_t block = 0; block < args_.poisoned_blocks; ++block) {
        if (block != args_.spared_block)
          fill_piece<Block>(locate({block, Place::Kind::output, 0}), args_.failure.poison);
      }
    }
  }
};

}  // namespace gloo_rocm
