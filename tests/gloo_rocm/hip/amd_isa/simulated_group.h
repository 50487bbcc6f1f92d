// Ranks that have a GPU each in one Machine. The library's planner and launcher make their kernels'
// arguments, and this file does the rest of the host's work: the heartbeat, the abort and the
// proxy.
#pragma once

#include <cstdlib>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gloo_rocm/stream/yielding_run.h"
#include "tests/fixtures/reference.h"
#include "tests/gloo_rocm/hip/amd_isa/stream.h"

namespace gloo_rocm::amd_isa {

/// What varies between the runs of one scenario.
struct Conditions {
  std::string target;
  std::uint64_t seed = 0;
  Mutation mutation = {};
  MemoryKind windows = MemoryKind::window;
};

/// The transfers between hosts that are under way, by sender and receiver.
using Network = std::map<std::pair<int, int>, std::deque<reference::Bytes>>;

class SimulatedRank final : public QueueDevice {
 public:
  static constexpr unsigned kChannels = 2;

  /// So small that a call of some kilobytes reuses the slots, and large enough that several waves
  /// fill one slot.
  static constexpr std::uint32_t kSlotBytes = 4096;
  static constexpr std::uint32_t kRingSlots = 2;

  /// `hosts` has the number of each rank's host.
  SimulatedRank(const std::shared_ptr<Machine>& machine, const Conditions& conditions,
                const std::vector<int>& hosts, int rank);

  /// GPU memory that starts `shift` bytes into a line. Kernels may access no byte beside it.
  Extent make_input(const reference::Bytes& bytes, std::size_t shift = 0);
  Extent make_buffer(const reference::Bytes& bytes, std::size_t shift = 0);

  /// How a collective is kept behind the last collective, if that is on the other stream.
  enum class Turn { awaited_by_one_block, awaited_by_all_blocks };

  /// `stream` is 0 or 1.
  void enqueue(const Task& task, int stream = 0, Turn turn = Turn::awaited_by_one_block);

  /// With a `neighbour` the kernels match the message, and their ring has only kRingSlots slots.
  Mailbox& enqueue_message(Extent data, bool is_send, std::optional<unsigned> neighbour,
                           int stream = 0);

  /// From now on, enqueue_message() only adds to the last of the lanes that this has started.
  void start_lane() { lanes_.emplace_back(); }

  /// Launches those lanes as one kernel on stream 0.
  void enqueue_batch();

  /// The form of a task that blocking calls use. It sees its kernel end only once all have ended.
  std::unique_ptr<YieldingRun> make_yielding_run(const Task& task);

  QueueControl& control() { return *control_; }

  /// Lets this rank's kernels write to the windows of its neighbours.
  void map_windows(std::deque<SimulatedRank>& ranks);

  /// Does what the proxy can do without waiting.
  void serve_proxy(Network& network);

  void launch_cancellable(PlanArguments& arguments) override;
  bool is_idle() override { return streams_[0].machine->advance(0); }
  void cancel() noexcept override { cancel_state_->last_cancelled = cancellable_launches_; }
  std::byte* allocate(std::size_t bytes, Lifetime lifetime) override;
  std::byte* allocate_pinned(std::size_t bytes, Lifetime lifetime) override;
  void launch(const PlanArguments& arguments, unsigned channels, void* stream) override;
  void launch(const MessageArguments& arguments, void* stream) override;
  void launch(const BatchArguments& arguments, void* stream) override;
  void launch(const PremultiplyArguments& arguments, void* stream) override;

 private:
  // The launches need none of these, unless processes take turns on a GPU as they do on NVIDIA's.
  [[noreturn]] static void refuse() {
    throw Fault("the simulated GPU only allocates and launches");
  }
  GpuOffer describe() const override { refuse(); }
  bool are_kernels_loaded() override { refuse(); }
  const StagingRing& allocate_ring(std::size_t /*bytes*/) override { refuse(); }
  void set_when_closed(std::uint32_t* /*word*/) override { refuse(); }
  WindowOffer make_window(std::size_t /*bytes*/) override { refuse(); }
  MappedWindow map_window(const WindowOffer& /*offer*/, bool /*is_gated*/) override { refuse(); }
  void upload(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) override { refuse(); }
  StreamState inspect(void* /*stream*/) override { refuse(); }
  void mark_captured(void* /*stream*/) override { refuse(); }
  void await_captured(void* /*stream*/) override { refuse(); }
  void await_gate(void* /*stream*/, Gate* /*gate*/, std::uint32_t /*count*/) override { refuse(); }

  struct ProxiedCall {
    PlannedTask planned;
    std::uint32_t run;
    std::uint32_t step = 0;
    bool has_sent = false;
  };

  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  std::byte* allocate_lines(std::size_t bytes);
  Launcher::Prepared prepare(const Task& task, const PlannedTask& planned);
  template <class... Arguments>
  void launch_on(void* stream, const Arguments&... arguments);
  FailureArguments failure_for(DataType type) const;
  bool try_to_move_step(ProxiedCall& call, Network& network);

  std::vector<std::unique_ptr<void, Free>> allocations_;
  Memory allowed_;
  MemoryKind window_kind_;
  Stream streams_[2];
  Topology topology_;
  Neighbourhood near_;
  QueuePlanner planner_;
  PinnedArena arena_{*this};
  KernelMemory memory_;
  Launcher launcher_{*this, arena_, near_, memory_};
  QueueControl* control_;
  std::byte* window_;
  CancelState* cancel_state_;
  std::uint64_t* verdict_;
  std::uint64_t cancellable_launches_ = 0;
  std::vector<std::shared_ptr<std::byte>> far_tables_;
  std::deque<ProxiedCall> proxied_;
  std::vector<std::vector<MessageArguments>> lanes_;
  std::uint32_t turns_ = 0;
  std::uint64_t messages_ = 0;
  int last_stream_ = 0;
};

class SimulatedGroup {
 public:
  /// `hosts` has the number of each rank's host.
  SimulatedGroup(const Conditions& conditions, const std::vector<int>& hosts);

  int size() const { return static_cast<int>(ranks_.size()); }
  SimulatedRank& operator[](int rank) { return ranks_[rank]; }
  Machine& machine() { return *machine_; }

  /// Acts as the hosts until all kernels have ended, and calls `also` in between. It aborts all
  /// ranks once a kernel has failed, or after `timeout` steps.
  void run(const std::function<void()>& also = {}, std::uint64_t timeout = Machine::kMaxSteps);

 private:
  std::shared_ptr<Machine> machine_;
  std::deque<SimulatedRank> ranks_;
  Network network_;
};

inline reference::Bytes bytes_in(Extent extent) {
  return {extent.data, extent.data + extent.bytes};
}

}  // namespace gloo_rocm::amd_isa
