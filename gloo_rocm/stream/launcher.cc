#include "gloo_rocm/stream/launcher.h"

#include <algorithm>
#include <bit>

#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/reduce/instances.h"

namespace gloo_rocm {
namespace {

// NaN where the type has one, and otherwise the value farthest from zero.
std::uint64_t poison_of(DataType type) {
  switch (type) {
    case DataType::float8_e4m3_fnuz:
    case DataType::float8_e5m2_fnuz:
    case DataType::int8: return 0x8080'8080'8080'8080;
    case DataType::int16: return 0x8000'8000'8000'8000;
    case DataType::int32: return 0x8000'0000'8000'0000;
    case DataType::int64: return 0x8000'0000'0000'0000;
    default: return UINT64_MAX;
  }
}

Reducer reducer_for(const Schedule::Combine& combine, const Arithmetic& arithmetic) {
  if (arithmetic.is_copy(combine)) return {Reducer::kCopy, {}};
  const auto [op, scaling] = arithmetic.kernel_for(combine);
  return {instance_number(arithmetic.type, op).value(), scaling};
}

// A call that only moves data leaves a rank's own share alone if it is in place already.
void choose_poisoned_blocks(PlanArguments& arguments, const Task& task, const Program& program,
                            const CallHeader& header, Group group) {
  const auto& [input, output, has_shares] = task.layout;
  arguments.spared_block = UINT32_MAX;
  if (!program.writes_output) return;
  const bool has_all_shares = has_shares && (output.stride != 0 || !output.table.empty());
  const int shares = output.table.empty() ? group.size : static_cast<int>(output.table.size());
  arguments.poisoned_blocks = !has_shares      ? program.proxied.shape.blocks
                              : has_all_shares ? shares
                                               : 1;
  const Signature& signature = header.signature;
  const bool only_moves =
      task.key.kind == PlanKey::Kind::collective && !has_operator(signature.collective);
  if (only_moves && (has_shares || group.rank == signature.root) &&
      input.share(group.rank) == output.share(group.rank))
    arguments.spared_block = has_all_shares ? group.rank : 0;
}

Alignment alignment_of(const Layout& layout) {
  std::uintptr_t addresses = 16;
  std::size_t sizes = 16;
  const auto add = [&](const Extent& extent) {
    if (extent.bytes > 0) addresses |= address_of(extent);
    sizes |= extent.bytes;
  };
  for (const Side* side : {&layout.input, &layout.output}) {
    add(side->first);
    addresses |= side->stride;
    std::ranges::for_each(side->table, add);
  }
  return {static_cast<std::uint8_t>(addresses & -addresses),
          static_cast<std::uint8_t>(sizes & -sizes)};
}

}  // namespace

// The host keeps the timeout. The kernel's own bound only has to outlast the host's pauses.
FailureArguments failure_arguments(QueueControl* control, std::chrono::milliseconds timeout,
                                   DataType type) {
  using namespace std::chrono_literals;
  const std::chrono::microseconds patience =
      std::min<std::chrono::milliseconds>(timeout, 5min) + 2s;
  return {control, static_cast<std::uint32_t>(patience.count() * kPollsPerMicrosecond),
          /*yields=*/0, poison_of(type)};
}

std::uint32_t channels_for_message(std::size_t bytes) {
  constexpr std::size_t kLongestOnOneChannel = 32 << 10;
  return bytes <= kLongestOnOneChannel ? 1 : kMaxMessageChannels;
}

MessageArguments message_arguments(const FailureArguments& failure, Mailbox* mailbox, Extent data,
                                   bool is_send) {
  return {.failure = failure,
          .pair = {},
          .mailbox = mailbox,
          .data = data.data,
          .bytes = data.bytes,
          .chunks = std::max<std::uint64_t>(divide_up(data.bytes, kChunkBytes), 1),
          .channels = channels_for_message(data.bytes),
          .is_send = static_cast<std::uint8_t>(is_send),
          .is_captured = 0,
          .alignment = alignment_of({{data}, {}})};
}

SideArguments Launcher::add_side(const Side& side) {
  const auto table = static_cast<std::uint32_t>(side.table.empty() ? 0 : words_.size());
  for (const Extent& share : side.table) append(words_, share);
  return {side.first.data, side.first.bytes, side.stride, table};
}

Launcher::Prepared Launcher::prepare(const Task& task, const PlannedTask& planned,
                                     const CallHeader& header) {
  const Program& program = *planned.program;
  const Geometry& geometry = planned.geometry;
  Prepared prepared;
  PlanArguments& arguments = prepared.arguments;
  arguments.state = memory_.state;
  if (!near_.windows.empty()) arguments.window = near_.windows[near_.self].for_kernels.window;
  arguments.alignment = alignment_of(task.layout);
  arguments.scratch = memory_.scratch;
  arguments.proxy_buffers = memory_.proxy_buffers;
  arguments.unstaged = memory_.unstaged;
  arguments.needs_proxy = program.needs_proxy ? 1 : 0;
  arguments.may_put_first =
      program.rounds == 1 && program.needs_proxy && !program.uses_windows ? 1 : 0;
  arguments.has_shares = task.layout.has_shares ? 1 : 0;
  arguments.is_pairwise = task.key.traits.is_pairwise() ? 1 : 0;
  arguments.label = std::bit_cast<LabelWords>(header);
  arguments.last_label_word_if_empty = header.with_share(0).label().back();
  arguments.element_shift = std::countr_zero(size_of(task.arithmetic.type));
  arguments.format = float8_format_of(task.arithmetic.type);
  arguments.self = near_.self;
  arguments.neighbours = static_cast<std::uint32_t>(near_.ranks.size());
  arguments.slots = near_.slots;
  arguments.slot_bytes = near_.slot_bytes;
  arguments.scratch_lane_bytes = program.scratch_slots * geometry.piece_bytes;
  arguments.most_places = program.most_places;
  arguments.geometry = geometry;
  arguments.segment.end_action = geometry.steps + geometry.lanes;
  choose_poisoned_blocks(arguments, task, program, header, near_.group);

  words_ = program.words;
  arguments.end_of_rounds = static_cast<std::uint32_t>(words_.size());
  for (const Schedule::Combine& combine : program.reducers)
    append(words_, reducer_for(combine, task.arithmetic));
  arguments.input = add_side(task.layout.input);
  arguments.output = add_side(task.layout.output);
  std::copy_n(words_.begin(), std::min<std::size_t>(words_.size(), PlanArguments::kInlineWords),
              arguments.table);
  if (words_.size() > PlanArguments::kInlineWords) {
    const std::span bytes = std::as_bytes(std::span(words_));
    prepared.far_table = arena_.allocate(bytes.size());
    std::ranges::copy(bytes, prepared.far_table.get());
    arguments.far_table = reinterpret_cast<const std::uint64_t*>(prepared.far_table.get());
  }
  return prepared;
}

// The neighbours' gates count the transfers of the first channel, which is on the first rail.
void Launcher::add_gates(const PlanArguments& arguments, const Program& program, StepCursor cursor,
                         std::uint32_t step, bool puts) {
  const Geometry& geometry = arguments.geometry;
  const std::uint32_t slice = cursor.slice * geometry.rails;
  if (step >= geometry.steps || slice >= geometry.slices) return;
  const std::uint32_t start =
      puts ? cursor.round : load<PhaseHeader>(&program.words[cursor.round]).end;
  const auto phase = load<PhaseHeader>(&program.words[start]);
  for (std::uint32_t rail = 0; phase.is_proxied != 0 && !puts && rail < geometry.rails; ++rail) {
    const std::uint32_t channel = rail * geometry.channels_per_rail;
    if (slice + rail < geometry.slices)
      gates_.push_back({&arguments.failure.control->steps[channel].moved, step + 1});
  }
  for (std::uint32_t i = 0; i < phase.transfers; ++i) {
    const auto transfer = load<Transfer>(&program.words[start + 1 + i]);
    if (!near_.is_gated[transfer.neighbour]) continue;
    if (arguments.is_pairwise != 0 && slice > 0) {
      const SideArguments& side = transfer.is_of_output != 0 ? arguments.output : arguments.input;
      const std::size_t bytes =
          side.table == 0
              ? side.bytes
              : load<Extent>(&words_[side.table + transfer.share * kWordsOf<Extent>]).bytes;
      if (bytes <= slice * geometry.slice_bytes) continue;
    }
    // A neighbour that sends has emptied all slots but those of the steps that are under way.
    std::uint32_t& full = full_slots_[transfer.neighbour];
    full = puts ? std::min(full, near_.slots) + 1 : std::min(full, geometry.lanes);
    if (puts && full <= near_.slots) continue;
    NeighbourGates& own = *near_.windows[near_.self].for_kernels.gates;
    gates_.push_back({&(puts ? own.free_slots : own.filled_slots)[transfer.neighbour], 1});
  }
}

void Launcher::launch(PlanArguments& arguments, const Program& program, void* stream) {
  const Geometry& geometry = arguments.geometry;
  const unsigned channels = geometry.channels();
  const auto advance = [&](StepCursor& cursor) {
    const std::uint32_t second_phase = load<PhaseHeader>(&program.words[cursor.round]).end;
    cursor.advance(geometry.lanes, load<PhaseHeader>(&program.words[second_phase]).end,
                   arguments.end_of_rounds);
  };
  if (arguments.is_captured != 0) full_slots_.fill(near_.slots);
  KernelSegment next = arguments.segment;
  for (; near_.is_time_sliced && next.first_action < next.end_action; ++next.first_action) {
    const std::uint32_t action = next.first_action;
    gates_.clear();
    add_gates(arguments, program, next.finishing, action - geometry.lanes, /*puts=*/false);
    add_gates(arguments, program, next.putting, action, /*puts=*/true);
    if (!gates_.empty() && action > 0) {
      arguments.segment.end_action = action;
      device_.launch(arguments, channels, stream);
      arguments.segment = next;
    }
    for (const auto& [gate, count] : gates_) device_.await_gate(stream, gate, count);
    if (action >= geometry.lanes) advance(next.finishing);
    advance(next.putting);
  }
  device_.launch(arguments, channels, stream);
}

void Launcher::premultiply(const Task& task, void* stream) {
  const auto& [source, shares, factor] = *task.premultiplication;
  const Side& products = task.layout.input;
  if (products.first.bytes == 0) return;
  device_.launch(PremultiplyArguments{.state = memory_.state,
                                      .target = products.first.data,
                                      .source = source.first.data,
                                      .target_stride = products.stride,
                                      .source_stride = source.stride,
                                      .bytes = products.first.bytes,
                                      .factor = factor.bits,
                                      .factor_on_device = factor.on_device,
                                      .shares = static_cast<std::uint32_t>(shares),
                                      .format = float8_format_of(task.arithmetic.type),
                                      .type = task.arithmetic.type},
                 stream);
}

void Launcher::await_turn(const PlanArguments& arguments, void* stream, bool must_notice_failure) {
  if (near_.is_time_sliced) {
    device_.await_gate(stream, &arguments.failure.control->turns, arguments.turn - 1);
    if (!must_notice_failure) return;
  }
  PlanArguments waiting = arguments;
  waiting.only_waits = 1;
  device_.launch(waiting, 1, stream);
}

}  // namespace gloo_rocm
