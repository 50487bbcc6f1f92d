#include "tests/gloo_rocm/hip/random_program.h"

#include <array>
#include <bit>
#include <random>

namespace gloo_rocm {
namespace {

class RandomProgram {
 public:
  RandomProgram(GpuRank& gpu, std::uint64_t seed, int steps, HardwareQueues queues)
      : gpu_(gpu), queues_(queues), other_(gpu.comm().split(0)), random_(seed) {
    gpu_.set_up(other_);
    using enum Kind;
    constexpr std::array kKinds{enqueued, enqueued,  enqueued, enqueued, graph,       graph,
                                on_host,  on_device, ring,     ring,     ring_to_host};
    for (int calls = 0; calls < steps; calls += static_cast<int>(steps_.back().calls.size())) {
      const Kind kind = kKinds[below(kKinds.size())];
      Step& step = steps_.emplace_back(Step{kind, below(2) == 0 ? &gpu_.comm() : &other_});
      const int length = std::min(kind == graph ? 1 + below(4) : 1, steps - calls);
      for (int i = 0; i < length; ++i) {
        const bool is_message = kind == graph ? below(4) == 0 : kind >= ring;
        step.calls.push_back(draw_call(is_message, kind));
      }
    }
  }

  // Nothing waits for a stream between the first step and the last.
  void run(int round) {
    SCOPED_TRACE(concat("round ", round));
    gpu_.reuse_memory();
    int turn = round * kTurnsPerShape;
    for (Step& step : steps_) {
      for (Call& call : step.calls) prepare(step, call, turn++);
    }
    for (Step& step : steps_) {
      if (step.kind == Kind::graph && round == 0) step.replay = gpu_.capture([&] { record(step); });
    }
    for (const Step& step : steps_) start(step);
    await_works();
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      SCOPED_TRACE(concat("step ", index, ", of kind ", static_cast<int>(steps_[index].kind)));
      for (const Call& call : steps_[index].calls) verify(call);
    }
    gpu_.comm().synchronize();
    other_.synchronize();
  }

 private:
  enum class Kind : std::uint8_t { enqueued, graph, on_host, on_device, ring, ring_to_host };

  // A collective, or else a message from each rank to the rank that is `distance` further on.
  struct Call {
    int stream = 0;
    Scenario scenario{};
    int distance = 0;
    std::size_t bytes = 0;
    std::uint64_t tag = 0;
    bool is_from_any_rank = false;

    std::unique_ptr<PreparedCall> collective{};
    std::unique_ptr<TestMemory> sent{};
    std::unique_ptr<TestMemory> received{};
    reference::Bytes expected{};
  };

  struct Step {
    Kind kind;
    Communicator* comm;
    std::vector<Call> calls{};
    std::function<void()> replay{};
  };

  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  int source_of(const Call& call) const {
    return (gpu_.rank() + gpu_.size() - call.distance) % gpu_.size();
  }

  Call draw_call(bool is_message, Kind kind) {
    // Ranks need not agree on the stream.
    Call call{.stream = (below(gpu_.streams()) + below(2) * gpu_.rank()) % gpu_.streams()};
    if (is_message) {
      call.distance = below(gpu_.size());
      call.bytes = 1 + below(std::size_t{2} << below(18));
      call.tag = kind != Kind::ring_to_host && below(3) > 0 ? 0 : random_();
      call.is_from_any_rank = call.tag != 0 && below(2) == 0;
      // Only their stream keeps messages with the same peer and tag in order.
      if (call.tag == 0) call.stream = (call.distance + gpu_.rank()) % gpu_.streams();
    } else {
      call.scenario = random_scenarios(gpu_.size(), 1, random_(), Memory::device)[0];
      call.scenario.count %= kMostBytesPerStep / 8 / size_of(call.scenario.type);
    }
    return call;
  }

  void prepare(const Step& step, Call& call, int turn) {
    const Upload on_device = gpu_.uploader(call.stream);
    if (call.bytes == 0) {
      call.collective =
          prepare_call(call.scenario, gpu_.data_for(call.scenario, turn), turn, gpu_.rank(),
                       step.kind == Kind::on_host ? in_host_memory : on_device);
      return;
    }
    const auto message_of = [&](int rank) {
      return reference::random_elements(DataType::uint8, call.bytes, turn * gpu_.size() + rank);
    };
    call.sent = on_device(message_of(gpu_.rank()));
    call.received = (step.kind == Kind::ring_to_host ? in_host_memory
                                                     : on_device)(reference::Bytes(call.bytes));
    call.expected = message_of(source_of(call));
  }

  void enqueue(const Step& step, const Call& call) const {
    Communicator& comm = *step.comm;
    if (call.collective) return call.collective->enqueue(comm, gpu_.stream(call.stream));
    comm.enqueue().send(call.sent->view(0, call.bytes, DataType::uint8),
                        (gpu_.rank() + call.distance) % gpu_.size(), call.tag);
    const Buffer target = call.received->view(0, call.bytes, DataType::uint8);
    const int peer = call.is_from_any_rank ? kAnyRank : source_of(call);
    if (target.is_on_device()) {
      comm.enqueue().recv(target, peer, call.tag);
    } else {
      EXPECT_EQ(comm.recv(target, peer, call.tag), source_of(call));
    }
  }

  void fork() const {
    for (int i = 1; i < gpu_.streams(); ++i) order_after(gpu_.stream(i), gpu_.stream());
  }

  void join() const {
    for (int i = 1; i < gpu_.streams(); ++i) order_after(gpu_.stream(), gpu_.stream(i));
  }

  // The library orders the collectives. A message gets no parallel branch, since branches may share
  // a hardware queue in an order that differs from rank to rank.
  void record(const Step& step) const {
    const auto order_all = [this] {
      join();
      fork();
    };
    fork();
    for (const Call& call : step.calls) {
      if (!call.collective) order_all();
      enqueue(step, call);
      if (!call.collective) order_all();
    }
    join();
  }

  void start(const Step& step) {
    if (step.kind == Kind::graph) {
      join();
      step.replay();
      fork();
    } else if (step.kind == Kind::on_host || step.kind == Kind::on_device) {
      // A call that the host drives may allocate, and has streams of its own.
      const bool needs_the_gpu_alone = kIsGpuReal && step.kind == Kind::on_device;
      const Call& call = step.calls[0];
      if (needs_the_gpu_alone) gpu_.meet();
      if ((call.scenario.asynchronous >> gpu_.rank() & 1) != 0) {
        works_.push_back(call.collective->start(*step.comm));
        if (needs_the_gpu_alone) works_.back().wait();
      } else {
        call.collective->run(*step.comm);
      }
      // The rule of order: if one rank waits for the calls that the host drives, all ranks must.
      const bool does_any_rank_block = std::countr_one(call.scenario.asynchronous) < gpu_.size();
      if (queues_ == HardwareQueues::shared && does_any_rank_block) await_works();
      if (needs_the_gpu_alone) gpu_.meet();
    } else {
      enqueue(step, step.calls[0]);
    }
  }

  void await_works() {
    for (const Work& work : std::exchange(works_, {})) work.wait();
  }

  static void verify(const Call& call) {
    if (call.collective) return call.collective->check();
    EXPECT_TRUE(reference::same_elements(DataType::uint8, call.received->read(), call.expected));
  }

  GpuRank& gpu_;
  HardwareQueues queues_;
  Communicator other_;
  std::mt19937_64 random_;
  std::vector<Step> steps_;
  std::vector<Work> works_;
};

}  // namespace

void run_random_program(GpuRank& gpu, std::uint64_t seed, int steps, HardwareQueues queues) {
  SCOPED_TRACE(concat("program ", seed, " on rank ", gpu.rank(), " of ", gpu.size()));
  RandomProgram program(gpu, seed, steps, queues);
  for (int round = 0; round < 3; ++round) program.run(round);
  gpu.meet();
}

}  // namespace gloo_rocm
