#include "tests/gloo_rocm/hip/amd_isa/simulated_group.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <span>

#include "gloo_rocm/hip/kernels.h"
#include "gloo_rocm/stream/message_pairs.h"

namespace gloo_rocm::amd_isa {
namespace {

// A kernel needs more steps than this between two checks, so it never gives up a host that beats.
constexpr std::uint64_t kStepsPerHeartbeat = 1000;
constexpr std::uint32_t kPatienceInPolls = 1000;

// The most sources that a test reduces at once, and their target.
constexpr std::size_t kMostPlaces = 2 * kMostStagedPlaces;

Neighbourhood neighbourhood_of(const std::vector<int>& hosts, int rank) {
  PeerTable table;
  std::vector<GpuOffer> gpus;
  for (const int host : hosts) {
    PeerInfo& peer = table.peers.emplace_back();
    peer.host_name = peer.host_identity = peer.local_name = concat("host", host);
    gpus.push_back({.gpu = {static_cast<std::byte>(gpus.size())},
                    .multiprocessors = 2 * SimulatedRank::kChannels});
  }
  Neighbourhood near(RankMap(std::move(table), rank), Hosts(hosts), gpus, /*has_windows=*/true);
  near.slot_bytes = std::min(near.slot_bytes, SimulatedRank::kSlotBytes);
  return near;
}

}  // namespace

SimulatedRank::SimulatedRank(const std::shared_ptr<Machine>& machine, const Conditions& conditions,
                             const std::vector<int>& hosts, int rank)
    : window_kind_(conditions.windows),
      streams_{{machine, rank, conditions.mutation}, {machine, rank, conditions.mutation}},
      topology_{Hosts(hosts), static_cast<int>(hosts.size())},
      near_(neighbourhood_of(hosts, rank)),
      planner_(near_.group, topology_, near_),
      control_(reinterpret_cast<QueueControl*>(allocate_pinned(sizeof(QueueControl), {}))),
      window_(allocate_lines(near_.window_bytes)),
      cancel_state_(reinterpret_cast<CancelState*>(allocate_pinned(sizeof(CancelState), {}))),
      verdict_(reinterpret_cast<std::uint64_t*>(allocate(sizeof(std::uint64_t), {}))) {
  memory_.state = reinterpret_cast<QueueState*>(allocate(sizeof(QueueState), {}));
  control_->state = memory_.state;
  memory_.scratch = allocate(planner_.scratch_bytes(), {});
  memory_.unstaged =
      reinterpret_cast<std::byte**>(allocate(kChannels * kMostPlaces * sizeof(std::byte*), {}));
  if (near_.needs_proxy)
    memory_.proxy_buffers = allocate_pinned(proxy_buffer_start(1, 0, false), {});
}

// Large blocks from calloc cost nothing until they are touched.
std::byte* SimulatedRank::allocate_lines(std::size_t bytes) {
  std::size_t room = bytes + 2 * kLineBytes;
  void* start = allocations_.emplace_back(std::calloc(room, 1)).get();
  if (start == nullptr) throw std::bad_alloc();
  return static_cast<std::byte*>(std::align(kLineBytes, bytes, start, room));
}

std::byte* SimulatedRank::allocate(std::size_t bytes, Lifetime /*lifetime*/) {
  std::byte* start = allocate_lines(bytes);
  allowed_.allow_loads_and_stores(start, bytes, MemoryKind::ordinary);
  return start;
}

std::byte* SimulatedRank::allocate_pinned(std::size_t bytes, Lifetime /*lifetime*/) {
  std::byte* start = allocate_lines(bytes);
  allowed_.allow_loads_and_stores(start, bytes, MemoryKind::pinned);
  return start;
}

Extent SimulatedRank::make_input(const reference::Bytes& bytes, std::size_t shift) {
  std::byte* start = allocate_lines(shift + bytes.size()) + shift;
  std::ranges::copy(bytes, start);
  allowed_.allow_loads(start, bytes.size(), MemoryKind::ordinary);
  return {start, bytes.size()};
}

Extent SimulatedRank::make_buffer(const reference::Bytes& bytes, std::size_t shift) {
  const Extent extent = make_input(bytes, shift);
  allowed_.allow_loads_and_stores(extent.data, extent.bytes, MemoryKind::ordinary);
  return extent;
}

void SimulatedRank::map_windows(std::deque<SimulatedRank>& ranks) {
  if (near_.ranks.size() == 1) return;
  allowed_.allow_loads(window_, near_.window_bytes, window_kind_);
  for (std::size_t i = 0; i < near_.ranks.size(); ++i) {
    std::byte* window = ranks[near_.ranks[i]].window_;
    memory_.state->neighbours[i] = near_.windows.emplace_back(MappedWindow{{window}}).for_kernels;
    if (i != near_.self) allowed_.allow_loads_and_stores(window, near_.window_bytes, window_kind_);
  }
}

FailureArguments SimulatedRank::failure_for(DataType type) const {
  FailureArguments failure = failure_arguments(control_, std::chrono::seconds(1), type);
  failure.patience = kPatienceInPolls;
  return failure;
}

Launcher::Prepared SimulatedRank::prepare(const Task& task, const PlannedTask& planned) {
  const CallTraits& traits = task.key.traits;
  const CallHeader header{.signature = {.count = traits.bytes / size_of(task.arithmetic.type),
                                        .root = static_cast<std::int16_t>(task.key.root),
                                        .collective = traits.collective,
                                        .type = task.arithmetic.type,
                                        .op = task.arithmetic.op,
                                        .algorithm = task.key.algorithm,
                                        .memory = gloo_rocm::Memory::stream,
                                        .form = traits.is_uneven ? Form::uneven : Form::plain}};
  Launcher::Prepared prepared = launcher_.prepare(task, planned, header);
  far_tables_.push_back(prepared.far_table);
  prepared.arguments.starts_call = 1;
  prepared.arguments.id = prepared.arguments.turn = ++turns_;
  return prepared;
}

std::unique_ptr<YieldingRun> SimulatedRank::make_yielding_run(const Task& task) {
  return std::make_unique<YieldingRun>(*this, prepare(task, planner_.plan(task.key)), *control_,
                                       /*is_time_sliced=*/true);
}

void SimulatedRank::enqueue(const Task& task, int stream, Turn turn) {
  const PlannedTask planned = planner_.plan(task.key);
  PlanArguments arguments = prepare(task, planned).arguments;
  arguments.failure = failure_for(task.arithmetic.type);
  arguments.may_end_silently = 1;
  if (planned.program->needs_proxy) proxied_.push_back({planned, turns_});
  if (std::exchange(last_stream_, stream) != stream && turn == Turn::awaited_by_one_block)
    launcher_.await_turn(arguments, &streams_[stream], /*must_notice_failure=*/false);
  if (task.premultiplication) launcher_.premultiply(task, &streams_[stream]);
  launcher_.launch(arguments, *planned.program, &streams_[stream]);
}

Mailbox& SimulatedRank::enqueue_message(Extent data, bool is_send,
                                        std::optional<unsigned> neighbour, int stream) {
  auto* mailbox = reinterpret_cast<Mailbox*>(allocate_pinned(sizeof(Mailbox), {}));
  MessageArguments arguments =
      message_arguments(failure_for(DataType::uint8), mailbox, data, is_send);
  if (neighbour) {
    arguments.pair = pair_arguments(near_, memory_.state, *neighbour, is_send, ++messages_);
    arguments.pair.slots = kRingSlots;
  }
  lanes_.empty() ? launch(arguments, &streams_[stream]) : lanes_.back().push_back(arguments);
  return *mailbox;
}

void SimulatedRank::enqueue_batch() {
  BatchArguments batch{};
  for (const std::vector<MessageArguments>& lane : std::exchange(lanes_, {})) {
    LaneEntry::Next& first = batch.first[batch.lanes++];
    for (auto message = lane.rbegin(); message != lane.rend(); ++message) {
      auto* entry = reinterpret_cast<LaneEntry*>(allocate_pinned(sizeof(LaneEntry), {}));
      *entry = {*message, first};
      first = {entry, message->channels > 1 ? entry : first.for_others};
      batch.channels = std::max(batch.channels, message->channels);
    }
  }
  launch(batch, &streams_[0]);
}

void SimulatedRank::launch_cancellable(PlanArguments& arguments) {
  arguments.cancel_token = {++cancellable_launches_, cancel_state_, verdict_};
  launch(arguments, arguments.geometry.channels(), &streams_[0]);
}

template <class... Arguments>
void SimulatedRank::launch_on(void* stream, const Arguments&... arguments) {
  Stream& chosen = *static_cast<Stream*>(stream);
  chosen.memory = allowed_;
  if (gloo_rocm::launch(arguments..., chosen.handle()) != hipSuccess)
    throw Fault("a launch has failed");
}

void SimulatedRank::launch(const PlanArguments& arguments, unsigned channels, void* stream) {
  launch_on(stream, arguments, channels);
}

void SimulatedRank::launch(const MessageArguments& arguments, void* stream) {
  launch_on(stream, arguments);
}

void SimulatedRank::launch(const BatchArguments& arguments, void* stream) {
  launch_on(stream, arguments);
}

void SimulatedRank::launch(const PremultiplyArguments& arguments, void* stream) {
  launch_on(stream, arguments);
}

void SimulatedRank::serve_proxy(Network& network) {
  while (!proxied_.empty() && control_->proxied_run >= proxied_.front().run) {
    ProxiedCall& call = proxied_.front();
    if (!try_to_move_step(call, network)) return;
    if (++call.step == call.planned.geometry.steps) proxied_.pop_front();
  }
}

bool SimulatedRank::try_to_move_step(ProxiedCall& call, Network& network) {
  const Geometry& geometry = call.planned.geometry;
  const std::vector<Round>& rounds = call.planned.program->proxied.rounds;
  const std::uint32_t lane = call.step % geometry.lanes;
  const std::uint32_t rounds_before = call.step / geometry.lanes;
  const Round& round = rounds[rounds_before % rounds.size()];
  const std::size_t slice = rounds_before / rounds.size() * geometry.lanes + lane;
  if (slice >= geometry.slices || (round.sends.empty() && round.receives.empty())) return true;
  const std::span channels(control_->steps, geometry.channels_per_rail);
  if (std::ranges::min(channels, {}, &QueueControl::Steps::put).put <= call.step) return false;

  const int rank = near_.group.rank;
  if (!std::exchange(call.has_sent, true)) {
    const std::byte* outgoing = memory_.proxy_buffers + proxy_buffer_start(0, lane, false);
    for (const Send& send : round.sends) {
      const std::size_t bytes = send.source.width() * call.planned.tiling.slice(slice).block_bytes;
      for (const int peer : send.peers)
        network[{rank, peer}].emplace_back(outgoing, outgoing + bytes);
      outgoing += bytes;
    }
  }
  for (const Receive& receive : round.receives) {
    if (network[{receive.peer, rank}].empty()) return false;
  }
  std::byte* incoming = memory_.proxy_buffers + proxy_buffer_start(0, lane, true);
  for (const Receive& receive : round.receives) {
    std::deque<reference::Bytes>& arrived = network[{receive.peer, rank}];
    incoming = std::ranges::copy(arrived.front(), incoming).out;
    arrived.pop_front();
  }
  for (QueueControl::Steps& channel : channels) channel.moved.count = call.step + 1;
  call.has_sent = false;
  return true;
}

SimulatedGroup::SimulatedGroup(const Conditions& conditions, const std::vector<int>& hosts)
    : machine_(std::make_shared<Machine>(conditions.target, conditions.seed)) {
  for (int rank = 0; rank < std::ssize(hosts); ++rank)
    ranks_.emplace_back(machine_, conditions, hosts, rank);
  for (SimulatedRank& rank : ranks_) rank.map_windows(ranks_);
}

void SimulatedGroup::run(const std::function<void()>& also, std::uint64_t timeout) {
  const auto has_failed = [](SimulatedRank& rank) { return rank.control().failure != 0; };
  for (std::uint64_t steps = 0; !machine_->advance(kStepsPerHeartbeat);
       steps += kStepsPerHeartbeat) {
    if (steps >= timeout || std::ranges::any_of(ranks_, has_failed)) {
      for (SimulatedRank& rank : ranks_) rank.control().heartbeat = QueueControl::kAbort;
      break;
    }
    for (SimulatedRank& rank : ranks_) {
      ++rank.control().heartbeat;
      rank.serve_proxy(network_);
    }
    if (also) also();
  }
  machine_->finish();
}

}  // namespace gloo_rocm::amd_isa
