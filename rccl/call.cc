#include "rccl/call.h"

#include "rccl/gpu.h"

namespace gloo_rocm::rccl {
namespace {

// `place` gives a buffer its kind of memory.
template <class Result, class Place>
Result make(const Call& call, Calls<Result>& calls, Place place) {
  using enum Call::Kind;
  const ConstBuffer input = place(call.input);
  const Buffer output = place(call.output);
  const CallOptions& options = call.rank->options();
  switch (call.kind) {
    case allreduce: return calls.allreduce(input, output, call.op, options);
    case reduce: return calls.reduce(input, output, call.peer, call.op, options);
    case broadcast: return calls.broadcast(input, output, call.peer, options);
    case allgather: return calls.allgather(input, output, options);
    case reduce_scatter: return calls.reduce_scatter(input, output, call.op, options);
    case gather: return calls.gather(input, output, call.peer, options);
    case scatter: return calls.scatter(input, output, call.peer, options);
    case all_to_all: return calls.all_to_all(input, output, options);
    case all_to_allv: break;
    case send: return calls.send(input, call.peer, /*tag=*/0, options);
    case recv: return static_cast<Result>(calls.recv(output, call.peer, /*tag=*/0, options));
  }
  std::vector<ConstBuffer> inputs;
  std::vector<Buffer> outputs;
  for (const ConstBuffer& share : call.inputs) inputs.push_back(place(share));
  for (const Buffer& share : call.outputs) outputs.push_back(place(share));
  return calls.all_to_allv(inputs, outputs, options);
}

// If a call is empty on all ranks, they may give any pointers, so only the `last` call can decide.
// But the other ranks of an all_to_allv may have data, and then its pointers know better.
bool is_empty_call_on_device(const Call& call, bool last) {
  if (call.kind != Call::Kind::all_to_allv) return last;
  const void* address = call.input.data() != nullptr ? call.input.data() : call.output.data();
  return is_on_device(address) || (last && (address == nullptr || is_unreadable(address)));
}

constexpr auto kOnHost = [](const auto& buffer) { return buffer; };

}  // namespace

// The core checks a second buffer that is declared to be on the GPU, but would take the GPU's
// memory for the host's.
void Call::find_memory() {
  const bool has_input = input.count() > 0;
  const bool has_output = output.count() > 0;
  if (has_input && input.data() == nullptr) throw InvalidArgument("the send buffer is null");
  if (has_output && output.data() == nullptr) throw InvalidArgument("the receive buffer is null");
  std::atomic<bool>& last = is_message()
                                ? rank->was_last_message_on_device(peer, kind == Kind::send)
                                : rank->was_last_collective_on_device();
  const void* first = has_input ? input.data() : output.data();
  is_on_device =
      has_input || has_output ? rccl::is_on_device(first) : is_empty_call_on_device(*this, last);
  if (!is_on_device && has_output && output.data() != first && rccl::is_on_device(output.data()))
    throw InvalidArgument("the send buffer is on the host, but the receive buffer is on a GPU");
  last.store(is_on_device, std::memory_order_relaxed);
}

void Call::skip() const {
  if (!is_message()) rank.comm().skip_collective();
}

void Call::enqueue(void* on_stream) const {
  auto&& calls = rank.comm().enqueue();
  make(*this, calls, [on_stream](const auto& buffer) { return buffer.on_device(on_stream); });
}

void Call::run() const {
  make(*this, rank.comm(), kOnHost);
}

Work Call::start() const {
  auto&& calls = rank.comm().async();
  return make(*this, calls, kOnHost);
}

}  // namespace gloo_rocm::rccl
