#include "rccl/call.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "rccl/errors.h"
#include "rccl/gpu.h"

namespace gloo_rocm::rccl {
namespace {

std::size_t bytes_in(const ConstBuffer& share) {
  return share.count() * size_of(share.type());
}

// The bytes from the lowest to the highest address of the shares that are not empty.
std::pair<std::uintptr_t, std::uintptr_t> bounds_of(const auto& shares) {
  std::pair<std::uintptr_t, std::uintptr_t> bounds{UINTPTR_MAX, 0};
  for (const ConstBuffer share : shares) {
    if (share.count() == 0) continue;
    const std::uintptr_t start = number_of(share.data());
    bounds = {std::min(bounds.first, start), std::max(bounds.second, start + bytes_in(share))};
  }
  return bounds;
}

// The core takes an all_to_allv in place only if both sides have the same shares. For any other
// overlap, this gives the size of a copy of the inputs, and else 0.
std::size_t bytes_to_set_aside(const Call& call) {
  const auto is_same = [](const ConstBuffer& input, const Buffer& output) {
    return input.count() == output.count() && (input.count() == 0 || input.data() == output.data());
  };
  const auto [input_start, input_end] = bounds_of(call.inputs);
  const auto [output_start, output_end] = bounds_of(call.outputs);
  if (input_start >= output_end || output_start >= input_end ||
      std::ranges::equal(call.inputs, call.outputs, is_same))
    return 0;
  std::size_t bytes = 0;
  for (const ConstBuffer& share : call.inputs) bytes += bytes_in(share);
  return bytes;
}

template <class Copy>
std::vector<ConstBuffer> set_aside(std::vector<ConstBuffer> shares, std::byte* to, Copy copy) {
  for (ConstBuffer& share : shares) {
    if (share.count() > 0) copy(to, share.data(), bytes_in(share));
    share = {to, share.count(), share.type()};
    to += bytes_in(share);
  }
  return shares;
}

// Where kernels can use any host memory, one of them may still be writing the buffers. The default
// stream also waits for other threads' kernels, so that is left alone unless it may be needed.
void await_stream(const Call& call) {
  const std::optional<int> gpu = call.rank->gpu();
  if (!gpu || (call.stream == nullptr && !call.rank->can_gpu_use_host_memory())) return;
  if (gpus()->capture_of(call.stream))
    throw UsageError("a call on host memory cannot be captured, unless the memory is pinned");
  gpus()->synchronize(*gpu, call.stream);
}

// `place` gives a buffer its kind of memory. `shares` are the inputs of an all_to_allv.
template <class Result, class Place>
Result make(const Call& call, Calls<Result>& calls, Place place,
            const std::vector<ConstBuffer>& shares) {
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
  for (const ConstBuffer& share : shares) inputs.push_back(place(share));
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
  if (!is_on_device && (has_input || has_output)) await_stream(*this);
  last.store(is_on_device, std::memory_order_relaxed);
  if (is_on_device || kind != Kind::all_to_allv) return;
  copy.resize(bytes_to_set_aside(*this));
  if (!copy.empty()) inputs = set_aside(inputs, copy.data(), std::memcpy);
}

void Call::skip() const {
  if (!is_message()) rank.comm().skip_collective();
}

void Call::enqueue(void* on_stream) const {
  auto&& calls = rank.comm().enqueue();
  const auto place = [on_stream](const auto& buffer) { return buffer.on_device(on_stream); };
  const std::size_t bytes = kind == Kind::all_to_allv ? bytes_to_set_aside(*this) : 0;
  const auto enqueue_copy = [&](void* to, const void* from, std::size_t size) {
    gpus()->enqueue_copy(*rank->gpu(), to, from, size, on_stream);
  };
  make(*this, calls, place,
       bytes == 0 ? inputs : set_aside(inputs, rank->scratch(on_stream, bytes), enqueue_copy));
}

void Call::run() const {
  make(*this, rank.comm(), kOnHost, inputs);
}

Work Call::start() const {
  auto&& calls = rank.comm().async();
  return make(*this, calls, kOnHost, inputs);
}

}  // namespace gloo_rocm::rccl
