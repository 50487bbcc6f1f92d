// Running a scenario: its pieces go into guarded memory, which is compared whole after the call.

#include <algorithm>
#include <optional>

#include "support/names.h"
#include "support/text.h"
#include "tests/fixtures/ranks.h"
#include "tests/gloo_rocm/oracle.h"
#include "tests/gloo_rocm/scenario.h"

namespace gloo_rocm {
namespace {

using reference::Bytes;

class HostMemory final : public TestMemory {
 public:
  explicit HostMemory(Bytes bytes) : bytes_(std::move(bytes)) {}
  Buffer view(std::size_t offset, std::size_t count, DataType type) override {
    return {bytes_.data() + offset, count, type};
  }
  Bytes read() override { return bytes_; }

 private:
  Bytes bytes_;
};

// The memory of one piece. Without a `before` it starts as filler bytes, and without an `after` the
// call must leave it unchanged.
struct Slot {
  std::optional<Piece> before;
  std::optional<Piece> after;
  Piece shape;
};

// One allocation with guard bytes. Its slots are adjacent, or else lie apart and in reverse order.
class GuardedAllocation {
 public:
  GuardedAllocation(const std::vector<Slot>& slots, bool is_spread, std::size_t shift,
                    const Upload& upload) {
    constexpr std::size_t kGuard = 64;
    std::vector<std::size_t> offsets(slots.size());
    std::size_t end = kGuard + shift;
    for (std::size_t placed = 0; placed < slots.size(); ++placed) {
      const std::size_t i = is_spread ? slots.size() - 1 - placed : placed;
      offsets[i] = end;
      end += slots[i].shape.bytes() + (is_spread ? kGuard + shift : 0);
    }
    expected_.assign(end + kGuard, std::byte{0xa5});
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (slots[i].before) slots[i].before->copy_to(&expected_[offsets[i]]);
    }
    memory_ = upload(expected_);
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (slots[i].after) slots[i].after->copy_to(&expected_[offsets[i]]);
      buffers_.push_back(memory_->view(offsets[i], slots[i].shape.count, slots[i].shape.type));
    }
  }

  const std::vector<Buffer>& buffers() const { return buffers_; }
  testing::AssertionResult is_as_expected() const {
    return reference::same_elements(DataType::uint8, memory_->read(), expected_);
  }

 private:
  Bytes expected_;
  std::unique_ptr<TestMemory> memory_;
  std::vector<Buffer> buffers_;
};

// An input or an output, in each of the ways in which a call may take it.
struct Argument {
  std::vector<Buffer> buffers;
  bool is_separate = false;

  Buffer whole() const {
    if (buffers.empty()) return {};
    std::uint64_t count = 0;
    for (const Buffer& buffer : buffers) count += buffer.count();
    const Buffer all(buffers[0].data(), count, buffers[0].type());
    return buffers[0].is_on_device() ? all.on_device(buffers[0].stream()) : all;
  }

  template <class Result>
  Result shares() const {
    if (buffers.empty()) return {};
    if (is_separate) return buffers;
    std::vector<std::uint64_t> counts;
    for (const Buffer& buffer : buffers) counts.push_back(buffer.count());
    return {whole(), counts};
  }
};

std::string describe_scenario(const Scenario& scenario) {
  return concat(name_of(Signature{.collective = scenario.collective, .form = scenario.form}),
                " by ", name_of(scenario.algorithm), ", ", name_of(scenario.type), " x ",
                scenario.count, ", ", name_of(scenario.op), ", root ", scenario.root, ", shift ",
                scenario.shift);
}

class ScenarioRun final : public PreparedCall {
 public:
  ScenarioRun(const Scenario& scenario, const RankData& data, int turn, int rank,
              const Upload& upload)
      : scenario_(scenario),
        reduction_(data.reduction),
        rank_(rank),
        is_terse_((turn / 2 + rank) % 2 == 1) {
    const bool is_non_root = has_root(scenario.collective) && rank != scenario.root;
    const bool is_to_root =
        scenario.collective == Collective::reduce || scenario.collective == Collective::gather;
    std::vector<Slot> sources;
    std::vector<Slot> targets;
    for (const Piece& piece : data.inputs) sources.push_back({piece, {}, piece});
    for (const Piece& piece : data.outputs) {
      targets.push_back({{}, piece, piece});
      if (scenario.collective == Collective::barrier || (is_non_root && is_to_root))
        targets.back().after.reset();
    }

    if (scenario.form >= Form::fused || is_in(scenario.in_place)) {
      share_memory(sources, targets, upload);
    } else {
      input_ = add(sources, upload);
      output_ = add(targets, upload);
    }
    if (is_non_root && is_terse_) (is_to_root ? output_ : input_) = {};
  }

  void run(Communicator& comm) const override { call(comm); }

  Work start(Communicator& comm) const override {
    Calls<Work> calls = comm.async();
    return call(calls);
  }

  void enqueue(Communicator& comm, void* stream) const override {
    Calls<Enqueued> calls = comm.enqueue();
    call(calls, stream);
  }

  void check() const override {
    for (std::size_t i = 0; i < allocations_.size(); ++i)
      EXPECT_TRUE(allocations_[i].is_as_expected())
          << "in allocation " << i << " of " << allocations_.size() << " on rank " << rank_
          << ", after " << describe_scenario(scenario_);
  }

  bool is_asynchronous() const { return is_in(scenario_.asynchronous); }

 private:
  bool is_in(RankSet set) const { return (set >> rank_ % 32 & 1) != 0; }

  Argument add(const std::vector<Slot>& slots, const Upload& upload) {
    const bool is_spread = scenario_.form == Form::fused ||
                           (scenario_.form == Form::uneven && is_in(scenario_.separate));
    const std::size_t shift = scenario_.shift * (rank_ + 1) * (allocations_.size() + 1);
    return {allocations_.emplace_back(slots, is_spread, shift, upload).buffers(), is_spread};
  }

  // For an in-place call. If the input or the output is a single piece, that piece lies at this
  // rank's place among the pieces of the other side.
  void share_memory(const std::vector<Slot>& sources, const std::vector<Slot>& targets,
                    const Upload& upload) {
    std::vector<Slot> slots = sources.size() > targets.size() ? sources : targets;
    const auto first = [&](const auto& side) { return side.size() < slots.size() ? rank_ : 0; };
    for (std::size_t i = 0; i < sources.size(); ++i)
      slots[first(sources) + i].before = sources[i].before;
    for (std::size_t i = 0; i < targets.size(); ++i)
      slots[first(targets) + i].after = targets[i].after;

    if (scenario_.form == Form::replicas) {
      for (const Slot& slot : slots) output_.buffers.push_back(add({slot}, upload).buffers[0]);
      return;
    }
    input_ = output_ = add(slots, upload);
    if (sources.size() < slots.size()) input_ = {{input_.buffers[rank_]}};
    if (targets.size() < slots.size()) output_ = {{output_.buffers[rank_]}};
  }

  template <class Result>
  Result call(Calls<Result>& calls, void* stream = nullptr) const {
    const Reduction& op = reduction_;
    const int root = scenario_.root;
    const CallOptions how{.algorithm = scenario_.algorithm, .stream = stream};
    const bool reduces = has_operator(scenario_.collective);
    if (scenario_.form == Form::fused) {
      return reduces ? calls.allreduce_fused(output_.buffers, op, how)
                     : calls.broadcast_fused(output_.buffers, root, how);
    }
    if (scenario_.form == Form::replicas) {
      return reduces ? calls.allreduce_replicas(output_.buffers, op, how)
                     : calls.broadcast_replicas(output_.buffers, root, how);
    }
    const Buffer in = input_.whole();
    const Buffer out = output_.whole();
    const bool is_short = is_terse_ && is_in(scenario_.in_place);
    const bool is_even = scenario_.form == Form::plain;
    const auto ins = [this] { return input_.shares<ConstShares>(); };
    const auto outs = [this] { return output_.shares<Shares>(); };
    switch (scenario_.collective) {
      case Collective::allreduce:
        return is_short ? calls.allreduce(out, op, how) : calls.allreduce(in, out, op, how);
      case Collective::broadcast:
        return is_short ? calls.broadcast(out, root, how) : calls.broadcast(in, out, root, how);
      case Collective::reduce:
        return is_short ? calls.reduce(in, root, op, how) : calls.reduce(in, out, root, op, how);
      case Collective::allgather:
        return is_even ? calls.allgather(in, out, how) : calls.allgatherv(in, outs(), how);
      case Collective::reduce_scatter:
        return is_even ? calls.reduce_scatter(in, out, op, how)
                       : calls.reduce_scatterv(ins(), out, op, how);
      case Collective::all_to_all:
        return is_even ? calls.all_to_all(in, out, how) : calls.all_to_allv(ins(), outs(), how);
      case Collective::gather:
        return is_even ? calls.gather(in, out, root, how) : calls.gatherv(in, outs(), root, how);
      case Collective::scatter:
        return is_even ? calls.scatter(in, out, root, how) : calls.scatterv(ins(), out, root, how);
      case Collective::barrier: break;
    }
    return calls.barrier(how);
  }

  Scenario scenario_;
  Reduction reduction_;
  int rank_;
  bool is_terse_;  // Whether the call omits every optional argument.
  std::vector<GuardedAllocation> allocations_;
  Argument input_;
  Argument output_;
};

std::vector<RankData> data_of(Oracle& oracle, const std::vector<Scenario>& scenarios, int rank) {
  std::vector<RankData> data;
  for (const Scenario& scenario : scenarios)
    data.push_back(oracle.data_for(scenario, static_cast<int>(data.size()), rank));
  return data;
}

void run_on_rank(Communicator& comm, const std::vector<Scenario>& scenarios,
                 const std::vector<RankData>& data, const Upload& upload,
                 Algorithm choice = Algorithm::automatic) {
  for (int turn = 0; turn < std::ssize(scenarios); ++turn) {
    const Scenario& scenario = scenarios[turn];
    SCOPED_TRACE(concat("scenario ", turn, " on rank ", comm.rank(), " of ", comm.size(), ": ",
                        describe_scenario(scenario)));
    const ScenarioRun call(scenario, data[turn], turn, comm.rank(), upload);
    call.is_asynchronous() ? call.start(comm).wait() : call.run(comm);
    call.check();
    const Algorithm expected = choice == Algorithm::automatic ? scenario.algorithm : choice;
    EXPECT_TRUE(expected == Algorithm::automatic || comm.last_algorithm() == expected);
  }
}

}  // namespace

std::unique_ptr<TestMemory> in_host_memory(const Bytes& bytes) {
  return std::make_unique<HostMemory>(bytes);
}

std::unique_ptr<PreparedCall> prepare_call(const Scenario& scenario, const RankData& data, int turn,
                                           int rank, const Upload& upload) {
  return std::make_unique<ScenarioRun>(scenario, data, turn, rank, upload);
}

void run_scenarios(const std::vector<Scenario>& scenarios, int size, const Options& options,
                   const Upload& upload) {
  ASSERT_FALSE(scenarios.empty());
  Oracle oracle({.size = size, .is_always_ordered = options.ordered.value_or(false)});
  std::vector<std::vector<RankData>> data;
  for (int rank = 0; rank < size; ++rank) data.push_back(data_of(oracle, scenarios, rank));
  run_ranks(size, options,
            [&](Communicator& comm) { run_on_rank(comm, scenarios, data[comm.rank()], upload); });
}

void run_scenarios_across_hosts(const std::vector<Scenario>& scenarios, Communicator& comm,
                                Algorithm choice, const Upload& upload) {
  ASSERT_FALSE(scenarios.empty());
  Oracle oracle({.size = comm.size(), .is_layered = true});
  run_on_rank(comm, scenarios, data_of(oracle, scenarios, comm.rank()), upload, choice);
}

}  // namespace gloo_rocm
