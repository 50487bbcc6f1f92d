#include "gloo_rocm/submit.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "gloo_rocm/calls.h"
#include "gloo_rocm/error.h"
#include "gloo_rocm/sized_options.h"
#include "support/names.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

// More than any machine can address, and far enough from 2^64 that no offset overflows. It also
// catches a negative count that was converted to unsigned.
constexpr std::uint64_t kMaxCount = std::uint64_t{1} << 48;

constexpr std::size_t kMaxReplicas = 64;

constexpr const char* kInput = "the input";
constexpr const char* kOutput = "the output";

static_assert(kMaxRanks - 1 <= std::numeric_limits<decltype(Signature::root)>::max());

std::string describe_buffer(const ConstBuffer& buffer) {
  return concat(name_of(buffer.type()), " x ", buffer.count(),
                buffer.is_on_device() ? " on a GPU" : " on the host");
}

constexpr const char* kNotOnDevice =
    "only buffers on a GPU can be enqueued; mark them with on_device(stream)";

std::string describe_other_gpu(int gpu, int bound) {
  return concat("the data is on GPU ", gpu, ", but this communicator's enqueued calls run on GPU ",
                bound);
}

// Returns the buffer's memory, or calls `refuse` with what is wrong with the buffer.
template <class Void, class Refuse>
inline Extent check_buffer(const BasicBuffer<Void>& buffer, Refuse refuse) {
  if (!is_enumerator(buffer.type())) refuse(static_cast<int>(buffer.type()), " is not a DataType");
  if (buffer.count() > kMaxCount)
    refuse("the count ", buffer.count(), " is beyond the limit of 2^48 elements");
  if (buffer.count() > 0 && buffer.data() == nullptr)
    refuse("a buffer of ", describe_buffer(buffer), " has a null pointer");
  return {const_cast<std::byte*>(static_cast<const std::byte*>(buffer.data())),
          buffer.count() * size_of(buffer.type())};
}

bool overlap(const Extent& a, const Extent& b) {
  return a.bytes > 0 && b.bytes > 0 && address_of(a) < address_of(b) + b.bytes &&
         address_of(b) < address_of(a) + a.bytes;
}

}  // namespace

CallBuilder::CallBuilder(detail::CommunicatorImpl& impl, CollectiveCall& call,
                         Collective collective, Form form)
    : impl_(impl),
      group_(impl.group()),
      call_(call),
      signature_(call.header.signature),
      layout_(call.layout) {
  signature_.collective = call.traits.collective = collective;
  signature_.form = form;
  call.traits.is_uneven = form == Form::uneven;
  layout_.has_shares = has_shares(collective);
}

template <class... Parts>
void CallBuilder::refuse(const Parts&... parts) const {
  throw InvalidArgument(concat(name_of(signature_), ": ", parts...));
}

void CallBuilder::digest(std::uint64_t value) {
  const std::uint64_t mixed = (value + call_.header.digest + 1) * 0x9e3779b97f4a7c15U;
  call_.header.digest =
      static_cast<std::uint32_t>((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9U >> 32);
}

bool CallBuilder::root(int root) {
  if (root < 0 || root >= group_.size)
    refuse("the root is ", root, ", but the ranks are 0 to ", group_.size - 1);
  signature_.root = static_cast<std::int16_t>(root);
  return root == group_.rank;
}

// Where shares or tensors may be empty, an empty buffer may have any type and kind of memory.
Extent CallBuilder::take(const ConstBuffer& buffer, const char* role) {
  const Extent extent =
      check_buffer(buffer, [this](const auto&... parts) { this->refuse(parts...); });
  const bool is_lenient = signature_.form == Form::uneven || signature_.form == Form::fused;
  if (model_role_ == nullptr || (is_lenient && model_.count() == 0 && buffer.count() > 0)) {
    model_ = buffer;
    model_role_ = role;
    signature_.type = buffer.type();
  }
  const bool is_alike = buffer.is_on_device() == model_.is_on_device() &&
                        (buffer.type() == model_.type() || signature_.form == Form::fused);
  if (!is_alike && !(is_lenient && buffer.count() == 0)) {
    refuse(model_role_, " is ", describe_buffer(model_), ", but ",
           role == model_role_ ? "another" : role, " is ", describe_buffer(buffer));
  }
  if (buffer.is_on_device() && buffer.count() > 0) on_device_.emplace_back(buffer, role);
  return extent;
}

// This is the path of small calls, so it reads `data` field by field. A copy of the whole Buffer
// would stall until the caller's stores to it had retired.
template <class Void>
void CallBuilder::alone(const BasicBuffer<Void>& data) {
  const auto [start, bytes] =
      check_buffer(data, [this](const auto&... parts) { this->refuse(parts...); });
  layout_.input.first = {start, bytes};
  layout_.output.first = {start, bytes};
  call_.traits.bytes = bytes;
  signature_.count = data.count();
  signature_.type = data.type();
  if (data.is_on_device()) take(data, kInput);
}

void CallBuilder::whole(const ConstBuffer* input, const Buffer* output) {
  if (input == nullptr) return alone(*output);
  alone(*input);
  if (output == nullptr) return;
  const Extent from{layout_.input.first.data, call_.traits.bytes};
  const Extent to = check_buffer(*output, [this](const auto&... parts) { this->refuse(parts...); });
  if (input->count() != output->count() || input->type() != output->type() ||
      input->is_on_device() != output->is_on_device()) {
    refuse("the input is ", describe_buffer(*input), ", but the output is ",
           describe_buffer(*output));
  }
  layout_.output.first = to;
  if (from != to && overlap(from, to)) require_apart({to}, {&from, 1});
  // Looking a buffer up in the GPU's runtime is a tenth of the time that an enqueued call takes.
  if (output->is_on_device() && (from != to || input->stream() != output->stream()))
    take(*output, kOutput);
}

Side CallBuilder::take_equal_shares(const ConstBuffer& all, const char* role) {
  const auto [data, bytes] = take(all, role);
  if (all.count() % group_.size != 0) {
    refuse(role, " has ", all.count(), " elements, which ", group_.size,
           " ranks cannot share equally");
  }
  return {{data, bytes / group_.size}, bytes / group_.size};
}

template <class Void>
Side CallBuilder::take_shares(const BasicShares<Void>& shares, const char* role) {
  const std::size_t count = shares.is_cut() ? shares.counts().size() : shares.buffers().size();
  if (std::cmp_not_equal(count, group_.size))
    refuse(role, " has ", count, " shares, but there are ", group_.size, " ranks");
  Side side;
  side.table.reserve(count);
  if (!shares.is_cut()) {
    for (const auto& buffer : shares.buffers()) side.table.push_back(take(buffer, role));
    return side;
  }
  const ConstBuffer whole = shares.buffers().front();
  std::byte* next = take(whole, role).data;
  std::uint64_t total = 0;
  for (const std::uint64_t each : shares.counts()) {
    if (each > kMaxCount) refuse(role, " has a count of ", static_cast<std::int64_t>(each));
    total += each;
  }
  if (total != whole.count())
    refuse(role, " has ", whole.count(), " elements, but its counts add up to ", total);
  for (const std::uint64_t each : shares.counts())
    next += side.table.emplace_back(Extent{next, each * size_of(whole.type())}).bytes;
  return side;
}

// Checks a rank's own share against its place among `all`. The sizes of the shares go into the
// signature, if every rank knows all of them.
void CallBuilder::pair_shares(const Side& own, const Side* all) {
  const std::size_t element = size_of(signature_.type);
  const bool is_gathering = &own == &layout_.input;
  const Extent mine = own.share(group_.rank);
  call_.traits.bytes = mine.bytes;
  if (signature_.form != Form::uneven) signature_.count = mine.bytes / element;
  if (all == nullptr) return;

  const Extent place = all->share(group_.rank);
  if (place.bytes != mine.bytes) {
    refuse(is_gathering ? kInput : kOutput, " has ", mine.bytes / element,
           " elements for this rank, but ", is_gathering ? kOutput : kInput, " has ",
           place.bytes / element);
  }
  for (const Extent& share : all->table) {
    call_.traits.bytes = std::max(call_.traits.bytes, share.bytes);
    if (signature_.is_pairwise()) continue;
    signature_.count += share.bytes / element;
    digest(share.bytes);
  }
  if (is_gathering && signature_.collective == Collective::all_to_all) return;

  const Extent whole{all->first.data, all->first.bytes * group_.size};
  if (all->table.empty() && (mine == place || !overlap(mine, whole))) return;
  std::vector<Extent> shares = all->table.empty() ? std::vector{whole} : all->table;
  if (is_gathering) return require_apart(std::move(shares), {&mine, mine == place ? 0U : 1U});
  if (mine == place) shares.erase(shares.begin() + group_.rank);
  require_apart({mine}, shares);
}

void CallBuilder::gathering(const ConstBuffer& own, const Buffer* all) {
  layout_.input.first = take(own, kInput);
  if (all != nullptr) layout_.output = take_equal_shares(*all, kOutput);
  pair_shares(layout_.input, all ? &layout_.output : nullptr);
}

void CallBuilder::gathering(const ConstBuffer& own, const Shares* all) {
  layout_.input.first = take(own, kInput);
  if (all != nullptr) layout_.output = take_shares(*all, kOutput);
  pair_shares(layout_.input, all ? &layout_.output : nullptr);
}

void CallBuilder::scattering(const ConstBuffer* all, const Buffer& own) {
  if (all != nullptr) layout_.input = take_equal_shares(*all, kInput);
  layout_.output.first = take(own, kOutput);
  pair_shares(layout_.output, all ? &layout_.input : nullptr);
}

void CallBuilder::scattering(const ConstShares* all, const Buffer& own) {
  layout_.output.first = take(own, kOutput);
  if (all != nullptr) layout_.input = take_shares(*all, kInput);
  pair_shares(layout_.output, all ? &layout_.input : nullptr);
}

void CallBuilder::exchange(const ConstBuffer& input, const Buffer& output) {
  whole(&input, &output);
  layout_.input = take_equal_shares(input, kInput);
  layout_.output = {{layout_.output.first.data, layout_.input.stride}, layout_.input.stride};
  pair_shares(layout_.input, &layout_.output);
  call_.is_in_place = input.data() == output.data();
}

void CallBuilder::exchange(const ConstShares& input, const Shares& output) {
  layout_.input = take_shares(input, kInput);
  layout_.output = take_shares(output, kOutput);
  pair_shares(layout_.input, &layout_.output);
  std::vector<Extent> inputs = layout_.input.table;
  call_.traits.bytes =
      std::max(call_.traits.bytes, std::ranges::max(inputs, {}, &Extent::bytes).bytes);

  const auto is_same = [](const Extent& a, const Extent& b) {
    return a == b || a.bytes + b.bytes == 0;
  };
  call_.is_in_place = std::ranges::equal(inputs, layout_.output.table, is_same);
  if (is_same(inputs[group_.rank], layout_.output.table[group_.rank])) inputs[group_.rank] = {};
  if (call_.is_in_place) inputs.clear();
  require_apart(layout_.output.table, inputs);
}

void CallBuilder::take_tensors(std::span<const Buffer> tensors, const char* role) {
  std::vector<Extent> extents;
  for (const Buffer& tensor : tensors) extents.push_back(take(tensor, role));
  require_apart(std::move(extents), {});
  call_.tensors.assign(tensors.begin(), tensors.end());
}

void CallBuilder::fused(std::span<const Buffer> tensors) {
  take_tensors(tensors, "a tensor");
  std::erase_if(call_.tensors, [](const Buffer& tensor) { return tensor.count() == 0; });
  for (const Buffer& tensor : call_.tensors) {
    signature_.count += tensor.count();
    call_.traits.bytes += tensor.count() * size_of(tensor.type());
    digest(tensor.count() << 8 | static_cast<std::uint64_t>(tensor.type()));
  }
}

void CallBuilder::replicas(std::span<const Buffer> replicas) {
  if (replicas.empty() || replicas.size() > kMaxReplicas)
    refuse("there are ", replicas.size(), " replicas, but there must be 1 to ", kMaxReplicas);
  take_tensors(replicas, "a replica");
  for (const Buffer& replica : replicas) {
    if (replica.count() == model_.count()) continue;
    refuse("a replica is ", describe_buffer(model_), ", but another is ", describe_buffer(replica));
  }
  signature_.count = model_.count();
  call_.traits.has_replicas = true;
  call_.traits.bytes = model_.count() * size_of(model_.type());
}

void CallBuilder::require_apart(std::vector<Extent> outputs, std::span<const Extent> inputs) const {
  std::erase_if(outputs, [](const Extent& extent) { return extent.bytes == 0; });
  std::ranges::sort(outputs, {}, address_of);
  const auto refuse_overlap = [this](const char* what, const Extent& a, const Extent& b) {
    const auto [low, high] = std::minmax({address_of(a), address_of(b)});
    refuse(what, " overlap: they start ", high - low, " bytes apart, and have ", a.bytes, " and ",
           b.bytes, " bytes");
  };
  if (const auto first = std::ranges::adjacent_find(outputs, overlap); first != outputs.end())
    refuse_overlap("two buffers that it writes", first[0], first[1]);
  for (const Extent& input : inputs) {
    // The last output that starts before the input ends.
    const auto after =
        std::ranges::lower_bound(outputs, address_of(input) + input.bytes, {}, address_of);
    if (after != outputs.begin() && overlap(input, after[-1]))
      refuse_overlap("the input and the output", input, after[-1]);
  }
}

void CallBuilder::take_form_of(const Reduction& reduction) {
  const char* name = reduction.wraps() ? "wrapping_average" : "premultiplied_sum";
  const DataType type = signature_.type;
  if (signature_.form != Form::plain)
    refuse(name, " applies only to allreduce, reduce and reduce_scatter");
  if (reduction.wraps()) {
    if (!is_floating(type)) signature_.form = Form::wrapping;
    return;
  }
  if (reduction.type() != type)
    refuse("the factor is of the type ", name_of(*reduction.type()), ", not ", name_of(type));
  if (type == DataType::boolean || is_complex(type))
    refuse(name, " does not apply to ", name_of(type));
  if (const void* factor = reduction.own_factor()->on_device) {
    if (!model_.is_on_device()) refuse("the factor is on a GPU, but the buffers are on the host");
    on_device_.emplace_back(ConstBuffer(factor, 1, type).on_device(model_.stream()), "the factor");
  }
  signature_.form = Form::premultiplied;
}

void CallBuilder::reduction(const Reduction& reduction) {
  const ReduceOp op = signature_.op = reduction.op();
  if (!is_enumerator(op)) refuse(static_cast<int>(op), " is not a ReduceOp");
  if (reduction.own_factor() || reduction.wraps()) [[unlikely]]
    take_form_of(reduction);
  Order& order = call_.traits.loosest_order;
  const auto check_type = [&](DataType type) {
    if (const char* why = why_undefined(type, op))
      refuse(name_of(op), " does not apply to ", name_of(type), ": ", why);
    if (reduction.type().value_or(type) != type)
      refuse("the custom operator takes ", name_of(*reduction.type()), ", not ", name_of(type));
    if (signature_.form != Form::wrapping) order = std::min(order, loosest_order(type, op));
    call_.traits.loosest_default =
        std::min(call_.traits.loosest_default, loosest_default(type, op));
  };
  if (signature_.form != Form::fused) check_type(signature_.type);
  for (const Buffer& tensor : call_.tensors) check_type(tensor.type());
  if (impl_.is_always_ordered() || !reduction.is_commutative()) order = Order::by_rank;

  if (op == ReduceOp::average && signature_.form == Form::replicas) {
    if (call_.tensors.size() > 1 && !is_floating(signature_.type))
      refuse("an average of several replicas of ", name_of(signature_.type), " would not be exact");
    digest(call_.tensors.size());
  } else if (op == ReduceOp::scaled_sum) {
    if (!reduction.factor())
      refuse("scaled_sum needs a factor: pass Reduction::scaled_sum(factor)");
    digest(std::bit_cast<std::uint64_t>(*reduction.factor()));
  } else if (op == ReduceOp::custom) {
    if (reduction.function() == nullptr)
      refuse("custom needs a function: pass Reduction::custom(function)");
    if (model_.is_on_device()) refuse("a custom operator does not apply to buffers on a GPU");
    for (const Buffer& tensor : call_.tensors) {
      if (tensor.type() == signature_.type) continue;
      refuse("a custom operator cannot tell ", name_of(signature_.type), " from ",
             name_of(tensor.type()));
    }
    digest(reduction.is_commutative() ? 1 : 0);
  }
  call_.reduction = reduction;
}

void CallBuilder::check_algorithm(Algorithm algorithm) const {
  const CallTraits& traits = call_.traits;
  const AlgorithmEntry* entry = find_algorithm(traits.collective, algorithm);
  if (entry != nullptr && traits.allows(*entry)) return;
  std::vector<std::string_view> alternatives;
  for (const AlgorithmEntry& other : algorithm_entries()) {
    if (traits.allows(other)) alternatives.push_back(name_of(other.algorithm));
  }
  refuse("the algorithm ", name_of(algorithm),
         entry == nullptr ? " does not apply"
         : entry->order > traits.loosest_order
             ? concat(" rounds partial results, which ",
                      impl_.is_always_ordered() ? "the setting `ordered`" : name_of(signature_.op),
                      " forbids")
             : " needs equal shares",
         "; use one of ", join(alternatives, ", "));
}

void CallBuilder::take_options(const CallOptions& options) {
  call_.timeout =
      impl_.timeout_of(options, [this](const auto&... parts) { this->refuse(parts...); });
  if (options.tag != 0 && signature_.form == Form::split) refuse("it cannot have a tag");
  signature_.algorithm = options.algorithm;
  if (options.algorithm != Algorithm::automatic) check_algorithm(options.algorithm);
}

void* CallBuilder::finish_for_enqueue(const CallOptions& options) {
  take_options(options);
  if (options.tag != 0) refuse("an enqueued collective cannot have a tag");
  if (!model_.is_on_device() && call_.traits.bytes > 0) refuse(kNotOnDevice);
  signature_.memory = Memory::stream;
  call_.traits.is_on_device = call_.traits.is_enqueued = true;

  void* stream = model_.is_on_device() ? model_.stream() : options.stream;
  std::optional<int> first_gpu;
  for (const auto& [buffer, role] : on_device_) {
    const int gpu = device_backend().device_of(buffer);
    const char* other = role == model_role_ ? "another" : role;
    if (first_gpu.value_or(gpu) != gpu)
      refuse(model_role_, " is on GPU ", *first_gpu, ", but ", other, " is on GPU ", gpu);
    if (buffer.stream() != stream)
      refuse(model_role_, " and ", other, " name different streams, and a call is enqueued on one");
    first_gpu = gpu;
  }
  if (const int bound = bind_queue(impl_, first_gpu); first_gpu.value_or(bound) != bound)
    refuse(describe_other_gpu(*first_gpu, bound));
  return stream;
}

void CallBuilder::finish(const CallOptions& options) {
  take_options(options);
  if (!model_.is_on_device()) return;
  if (signature_.form == Form::premultiplied)
    refuse("a premultiplied_sum of buffers on a GPU must be enqueued");
  signature_.memory = Memory::device;
  call_.traits.is_on_device = true;

  std::vector<std::pair<int, void*>> marked;
  for (const auto& [buffer, role] : on_device_) {
    const std::pair stream{device_backend().device_of(buffer), buffer.stream()};
    if (std::ranges::count(marked, stream) > 0) continue;
    if (!marked.empty() && stream.first != marked[0].first && signature_.form != Form::replicas) {
      const char* first_role = on_device_[0].second;
      refuse(first_role, " is on GPU ", marked[0].first, ", but ",
             role == first_role ? "another" : role, " is on GPU ", stream.first);
    }
    marked.push_back(stream);
    call_.spans_gpus |= stream.first != marked[0].first;
    impl_.await_stream(call_, stream.first, stream.second);
  }
}

CallOptions load_collective_options(detail::CommunicatorImpl& impl, const CallOptions& given) try {
  return load_options(given, "CallOptions");
} catch (const InvalidArgument&) {
  impl.count_refusal(given.tag);
  throw;
}

void check_message(detail::CommunicatorImpl& impl, P2pCall& message, const ConstBuffer& data,
                   int peer, std::uint64_t tag, const CallOptions& options) {
  const auto refuse = [&message](const auto&... parts) {
    throw InvalidArgument(concat(message.is_send ? "send: " : "recv: ", parts...));
  };
  const int size = impl.group().size;
  if (peer >= size || (peer < 0 && (message.is_send || peer != kAnyRank)))
    refuse("the peer is ", peer, ", but the ranks are 0 to ", size - 1);
  if (options.algorithm != Algorithm::automatic)
    refuse("the algorithm ", name_of(options.algorithm), " does not apply to a message");
  if (options.tag != 0) refuse("the tag of a message is an argument, and not an option");
  if (message.is_send && (options.accepts_shorter || !options.senders.empty()))
    refuse("accepts_shorter and senders are options of a recv");
  if (!message.is_send && options.is_synchronous) refuse("is_synchronous is an option of a send");
  if (options.linger && options.linger->count() < 0)
    refuse("linger must not be negative, but is ", options.linger->count(), " ms");
  message.extent = check_buffer(data, refuse);
  message.capacity = message.extent.bytes;
  message.timeout = impl.timeout_of(options, refuse);
  message.type = data.type();
  message.is_timed_from_wait = options.is_timed_from_wait;
  message.accepts_shorter = options.accepts_shorter;
  message.is_synchronous = options.is_synchronous;
  message.may_overlap = options.may_overlap;
  message.linger = options.linger;
  message.peer = peer;
  message.tag = tag;
  if (options.senders.empty()) return;

  if (peer != kAnyRank) refuse("with senders, the peer must be kAnyRank, not ", peer);
  message.senders = distinct_ranks({options.senders.begin(), options.senders.end()});
  for (const int sender : {message.senders.front(), message.senders.back()}) {
    if (sender < 0 || sender >= size)
      refuse("a sender is ", sender, ", but the ranks are 0 to ", size - 1);
  }
  if (message.senders.size() == 1) message.peer = std::exchange(message.senders, {}).front();
}

void* stream_for_message(detail::CommunicatorImpl& impl, const P2pCall& message,
                         const ConstBuffer& data, const CallOptions& options) {
  const char* name = message.is_send ? "send: " : "recv: ";
  if (options.accepts_shorter || options.is_synchronous || options.linger ||
      !options.senders.empty()) {
    throw InvalidArgument(concat(name, "an enqueued message cannot have accepts_shorter, senders, ",
                                 "is_synchronous or linger"));
  }
  if (message.is_stream_ordered && message.peer == kAnyRank) {
    throw InvalidArgument(
        "recv: an enqueued receive from any rank needs a tag other than 0, and so do its senders");
  }
  std::optional<int> gpu;
  if (data.count() > 0) {
    if (!data.is_on_device()) throw InvalidArgument(concat(name, kNotOnDevice));
    gpu = device_backend().device_of(data);
  }
  if (const int bound = bind_queue(impl, gpu); gpu.value_or(bound) != bound)
    throw InvalidArgument(name + describe_other_gpu(*gpu, bound));
  return data.is_on_device() ? data.stream() : options.stream;
}

}  // namespace gloo_rocm
