#include "gloo_rocm/stream/queue_setup.h"

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "gloo_rocm/plan/patterns.h"
#include "support/log.h"

namespace gloo_rocm {
namespace {

using Lifetime = QueueDevice::Lifetime;

constexpr std::chrono::seconds kLongestTrial{5};
constexpr std::uint32_t kTrialPieceBytes = 256;

struct Offer {
  GpuOffer gpu;
  std::uint64_t may_share = 0;
};

class Setup {
 public:
  Setup(const Connections& connections, QueueDevice& device, PinnedArena& arena,
        const SetupWaits& waits)
      : connections_(connections), device_(device), arena_(arena), waits_(waits) {}

  QueueSetup run() {
    offers_[group_.rank] = {device_.describe(), connections_.settings().gpu_ipc};
    waits_.allgather(std::as_writable_bytes(std::span(offers_)));
    begin_with(std::ranges::all_of(offers_, [](const Offer& each) { return each.may_share != 0; }));
    if (result_.neighbourhood->window_bytes > 0 && !share_windows())
      begin_with(/*has_windows=*/false);
    await_stream();
    return std::move(result_);
  }

 private:
  void await_stream() {
    waits_.await_gpu([this] { return device_.is_idle(); });
  }

  template <class Action>
  bool succeeds(Action action) try {
    action();
    return true;
  } catch (const DeviceError& error) {
    log(LogLevel::warning, connections_.ranks().own_name(),
        " cannot share GPU memory, so its group's data goes through the host: ", error.what());
    return false;
  }

  template <class Action>
  bool do_all_succeed(Action action) {
    std::vector<std::byte> outcomes(group_.size);
    outcomes[group_.rank] = std::byte{result_.neighbourhood->ranks.size() == 1 || succeeds(action)};
    waits_.allgather(outcomes);
    return std::ranges::count(outcomes, std::byte{0}) == 0;
  }

  bool share_windows() {
    const std::size_t bytes = result_.neighbourhood->window_bytes;
    if (!do_all_succeed([&] { windows_[group_.rank] = device_.make_window(bytes); })) return false;
    waits_.allgather(std::as_writable_bytes(std::span(windows_)));
    return do_all_succeed([this] { map_windows(); }) && do_all_succeed([this] { try_windows(); });
  }

  // A trial that has failed leaves its state behind.
  void begin_with(bool has_windows) {
    std::vector<GpuOffer> gpus;
    for (const Offer& offer : offers_) gpus.push_back(offer.gpu);
    result_ = {
        std::make_unique<Neighbourhood>(connections_.ranks(), hosts_, gpus, has_windows),
        reinterpret_cast<QueueState*>(device_.allocate(sizeof(QueueState), Lifetime::graphs))};
  }

  void map_windows() {
    Neighbourhood& near = *result_.neighbourhood;
    uploaded_ = arena_.allocate(sizeof result_.state->neighbours);
    for (std::size_t i = 0; i < near.ranks.size(); ++i) {
      const MappedWindow& window =
          near.windows.emplace_back(device_.map_window(windows_[near.ranks[i]], near.is_gated[i]));
      store(uploaded_.get() + i * sizeof(NeighbourMemory), window.for_kernels);
    }
    for (Gate& gate : near.windows[near.self].gates->free_slots) gate.count = near.slots;
    device_.upload(static_cast<void*>(result_.state->neighbours), uploaded_.get(),
                   near.ranks.size() * sizeof(NeighbourMemory));
    await_stream();
  }

  // An allgather among the neighbours that fills every slot of every channel twice, with data that
  // no cache can have seen before.
  void try_windows() {
    const Neighbourhood& near = *result_.neighbourhood;
    const Group team{static_cast<int>(near.self), static_cast<int>(near.ranks.size())};
    const std::uint32_t slices = 2 * near.slots;
    const std::uint32_t block_bytes = near.channels * kTrialPieceBytes;
    const std::size_t share_words = std::size_t{slices} * block_bytes / sizeof(std::uint64_t);
    const auto word_at = [&](std::size_t index) {
      return windows_[near.ranks[index / share_words]].ipc_handle.stamp * (2 * index + 1);
    };

    // A trial that is stuck may run at any later time, so its memory is never used again.
    const std::size_t share_bytes = share_words * sizeof(std::uint64_t);
    std::byte* data = device_.allocate_pinned(team.size * share_bytes, Lifetime::communicator);
    auto* control = reinterpret_cast<QueueControl*>(
        device_.allocate_pinned(sizeof(QueueControl), Lifetime::communicator));
    const std::span words(reinterpret_cast<std::uint64_t*>(data), team.size * share_words);
    for (std::size_t i = team.rank * share_words; i < (team.rank + 1) * share_words; ++i)
      words[i] = word_at(i);

    const auto program = std::make_shared<Program>(lower(direct_allgather({team}), everyone(team)));
    const Task task{{},
                    {},
                    {{{data + team.rank * share_bytes, share_bytes}},
                     {{data, share_bytes}, share_bytes},
                     /*has_shares=*/true}};
    const Geometry geometry{.slice_bytes = block_bytes,
                            .slices = slices,
                            .block_bytes = block_bytes,
                            .piece_bytes = kTrialPieceBytes,
                            .last_block_bytes = block_bytes,
                            .last_piece_bytes = kTrialPieceBytes,
                            .channels_per_rail = near.channels,
                            .steps = slices * program->rounds};
    const KernelMemory memory{result_.state};
    Launcher launcher(device_, arena_, near, memory);
    PlanArguments arguments = launcher.prepare(task, {program, geometry}, {}).arguments;
    arguments.failure = failure_arguments(control, kLongestTrial, DataType::uint8);
    arguments.poisoned_blocks = 0;
    arguments.id = 1;
    arguments.is_captured = 1;  // It takes no turn.
    launcher.launch(arguments, *program, device_.own_stream());

    const Deadline end = Deadline::after(kLongestTrial);
    bool has_ended = false;
    const auto stop = [&](QueueControl* stopped) {
      std::atomic_ref(stopped->heartbeat).store(QueueControl::kAbort);
      if (!has_ended) set_gates_open(near, true);
    };
    const std::unique_ptr<QueueControl, decltype(stop)> stopper(control, stop);
    waits_.await_gpu([&] { return (has_ended = device_.is_idle()) || end.has_passed(); });
    if (!has_ended)
      throw DeviceError(concat("a trial exchange has not ended in ", describe(kLongestTrial)));
    for (std::size_t i = 0; i < words.size(); ++i) {
      if (words[i] != word_at(i)) throw DeviceError("a trial exchange has delivered wrong data");
    }
  }

  const Connections& connections_;
  const Group group_ = connections_.group();
  const Hosts& hosts_ = connections_.topology().hosts;
  QueueDevice& device_;
  PinnedArena& arena_;
  const SetupWaits& waits_;
  std::vector<Offer> offers_ = std::vector<Offer>(group_.size);
  std::vector<WindowOffer> windows_ = std::vector<WindowOffer>(group_.size);
  std::shared_ptr<std::byte> uploaded_;
  QueueSetup result_{};
};

}  // namespace

QueueSetup set_up_queue(const Connections& connections, QueueDevice& device, PinnedArena& arena,
                        const SetupWaits& waits) {
  return Setup(connections, device, arena, waits).run();
}

void set_gates_open(const Neighbourhood& neighbourhood, bool is_open) {
  if (neighbourhood.windows.empty()) return;
  NeighbourGates& gates = *neighbourhood.windows[neighbourhood.self].gates;
  for (std::size_t i = 0; i < neighbourhood.ranks.size(); ++i) {
    std::atomic_ref(gates.filled_slots[i].is_open).store(is_open ? 1 : 0);
    std::atomic_ref(gates.free_slots[i].is_open).store(is_open ? 1 : 0);
  }
}

}  // namespace gloo_rocm
