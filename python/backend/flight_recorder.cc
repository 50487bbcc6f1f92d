#include "python/backend/flight_recorder.h"

#include <pthread.h>
#include <pybind11/chrono.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <torch/csrc/distributed/c10d/Utils.hpp>
#include <utility>

#include "python/backend/interpreter.h"
#include "support/descriptor.h"

namespace gloo_rocm::pytorch {
namespace {

namespace py = pybind11;

std::atomic<int> default_buffer_size = -1;  // Negative until the recorder is enabled.

std::int64_t time_of_day_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

// Asking is a system call.
const std::array<char, 16>& name_of_this_thread() {
  thread_local const std::array<char, 16> name = [] {
    std::array<char, 16> found{};
    ::pthread_getname_np(::pthread_self(), found.data(), found.size());
    return found;
  }();
  return name;
}

// In the words of PyTorch's analysis, but with a form of its own for calls that take a list.
const char* name_of(c10d::OpType type) {
  using enum c10d::OpType;
  switch (type) {
    case BROADCAST: return "broadcast";
    case ALLREDUCE:
    case _ALLREDUCE_SPARSE: return "all_reduce";
    case ALLREDUCE_COALESCED: return "allreduce_coalesced";
    case REDUCE: return "reduce";
    case ALLGATHER:
    case ALLGATHER_COALESCED: return "all_gather list";
    case _ALLGATHER_BASE: return "all_gather";
    case GATHER: return "gather";
    case SCATTER: return "scatter";
    case REDUCE_SCATTER: return "reduce_scatter list";
    case _REDUCE_SCATTER_BASE: return "reduce_scatter";
    case ALLTOALL: return "all_to_all list";
    case ALLTOALL_BASE: return "all_to_all";
    default: return "barrier";
  }
}

// The system may have cut a name in the middle of a character.
py::object decode(const std::string& text) {
  return py::bytes(text).attr("decode")("utf-8", "replace");
}

}  // namespace

void RecordedCall::end(Outcome outcome, std::optional<float> milliseconds) {
  const std::lock_guard lock(mutex_);
  ended_ns_ = time_of_day_ns();
  outcome_ = outcome;
  milliseconds_ = milliseconds;
}

void RecordedCall::end_at(Completion::Pointer completion) {
  const std::lock_guard lock(mutex_);
  completion_ = std::move(completion);
}

// It is never destroyed, since its stacks and events must not outlast the interpreter or the GPU's
// runtime in a destructor. A forked child starts afresh.
FlightRecorder& FlightRecorder::of_this_process() {
  struct Instance {
    unsigned generation = ForkLock::generation();
    FlightRecorder recorder;
  };
  static std::atomic<Instance*> current;
  Instance* instance = current;
  while (instance == nullptr || instance->generation != ForkLock::generation()) {
    auto fresh = std::make_unique<Instance>();
    if (current.compare_exchange_strong(instance, fresh.get())) instance = fresh.release();
  }
  return instance->recorder;
}

void FlightRecorder::enable(int default_size) {
  default_buffer_size = default_size;
}

std::shared_ptr<RecordedGroup> FlightRecorder::add_group(std::uint64_t id, int size,
                                                         std::shared_ptr<const GroupName> name) {
  if (default_buffer_size < 0) return nullptr;
  const int capacity = c10d::getCvarInt({"TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE"},
                                        default_buffer_size);
  if (capacity <= 0) return nullptr;
  FlightRecorder& self = of_this_process();
  const std::shared_ptr<RecordedGroup> group(new RecordedGroup{self, id, size, std::move(name)});
  const std::lock_guard lock(self.mutex_);
  if (self.capacity_ == 0) {
    self.has_cpp_stacks_ =
        c10d::getCvarBool({"TORCH_FR_CPP_STACK", "TORCH_NCCL_TRACE_CPP_STACK"}, false);
    self.capacity_ = capacity;
  }
  std::erase_if(self.groups_, [](const auto& other) { return other.expired(); });
  self.groups_.push_back(group);
  return group;
}

std::shared_ptr<RecordedCall> FlightRecorder::add_call(const std::shared_ptr<RecordedGroup>& group,
                                                       c10d::OpType type, const CallStart& start,
                                                       at::TensorList inputs,
                                                       at::TensorList outputs) {
  FlightRecorder& self = group->recorder;
  auto call = std::make_shared<RecordedCall>();
  call->group_ = group;
  call->type_ = type;
  call->start_ = start;
  call->stack_ = torch::CapturedTraceback::gather(/*python=*/may_have_python_stack(),
                                                  /*script=*/true, self.has_cpp_stacks_);
  call->thread_ = std::this_thread::get_id();
  call->thread_name_ = name_of_this_thread();
  call->inputs_ = inputs.size();
  for (const at::TensorList tensors : {inputs, outputs}) {
    for (const at::Tensor& tensor : tensors) {
      // A nested tensor has no sizes, and the call is about to refuse it.
      const at::IntArrayRef sizes = tensor.is_nested() ? at::IntArrayRef() : tensor.sizes();
      call->tensors_.append({static_cast<std::int64_t>(tensor.scalar_type()), std::ssize(sizes)});
      call->tensors_.append(sizes.begin(), sizes.end());
    }
  }
  if (start.tag == CallerTag::program) group->last_sequence = start.sequence;

  std::shared_ptr<RecordedCall> oldest;  // It is destroyed after the lock is released.
  const std::lock_guard lock(self.mutex_);
  call->created_ns_ = time_of_day_ns();
  call->number_ = self.count_;
  if (self.calls_.size() < self.capacity_) self.calls_.emplace_back();
  oldest = std::exchange(self.calls_[self.count_++ % self.capacity_], call);
  return call;
}

py::list FlightRecorder::groups() {
  FlightRecorder& self = of_this_process();
  std::unique_lock lock(self.mutex_);
  const std::vector<std::weak_ptr<RecordedGroup>> all = self.groups_;
  lock.unlock();
  py::list described;
  for (const std::weak_ptr<RecordedGroup>& each : all) {
    const std::shared_ptr<RecordedGroup> group = each.lock();
    if (!group) continue;
    const auto [name, description] = group->name->text();
    py::dict fields;
    fields["id"] = group->id;
    fields["name"] = name;
    fields["description"] = description;
    fields["size"] = group->size;
    fields["global_ranks"] = group->name->global_ranks();
    fields["last_sequence"] = group->last_sequence.load();
    described.append(fields);
  }
  return described;
}

py::dict FlightRecorder::describe(RecordedCall& call) {
  std::vector<std::pair<std::string, std::vector<std::int64_t>>> tensors;
  for (const std::int64_t* next = call.tensors_.begin(); next != call.tensors_.end();
       next += 2 + next[1]) {
    tensors.emplace_back(c10::toString(static_cast<at::ScalarType>(next[0])),
                         std::vector(next + 2, next + 2 + next[1]));
  }
  const auto first_output = tensors.begin() + static_cast<std::ptrdiff_t>(call.inputs_);

  std::unique_lock lock(call.mutex_);
  const bool is_captured = call.completion_ && call.completion_->is_captured;
  if (call.completion_ && !is_captured && call.ended_ns_ == 0 && call.completion_->event.query())
    call.ended_ns_ = time_of_day_ns();
  const std::int64_t ended_ns = call.ended_ns_;
  const RecordedCall::Outcome outcome = call.outcome_;
  const bool is_queued = call.completion_ != nullptr;
  const std::optional<float> milliseconds = call.milliseconds_;
  lock.unlock();

  const auto [name, description] = call.group_->name->text();
  py::dict fields;
  fields["number"] = call.number_;
  fields["group"] = call.group_->id;
  fields["group_name"] = py::make_tuple(name, description);
  fields["group_size"] = call.group_->size;
  fields["name"] = name_of(call.type_);
  fields["tag"] = static_cast<int>(call.start_.tag);
  fields["sequence"] = call.start_.sequence;
  fields["timeout_ms"] = call.start_.timeout.count();
  fields["inputs"] = std::vector(tensors.begin(), first_output);
  fields["outputs"] = std::vector(first_output, tensors.end());
  fields["thread_id"] = c10::str(call.thread_);
  fields["thread_name"] = decode(call.thread_name_.data());
  fields["created_ns"] = call.created_ns_;
  fields["ended_ns"] = ended_ns;
  fields["duration_ms"] = milliseconds;
  fields["has_failed"] = outcome != RecordedCall::Outcome::succeeded;
  fields["is_refused"] = outcome == RecordedCall::Outcome::refused;
  fields["is_queued"] = is_queued;
  fields["is_captured"] = is_captured;
  return fields;
}

py::list FlightRecorder::calls(bool with_stacks) {
  FlightRecorder& self = of_this_process();
  std::unique_lock lock(self.mutex_);
  std::vector<std::shared_ptr<RecordedCall>> all = self.calls_;
  lock.unlock();
  std::ranges::sort(all, {}, [](const auto& call) { return call->number_; });

  // The states come first, because resolving the stacks can take seconds.
  py::list described;
  std::vector<torch::CapturedTraceback*> stacks;
  for (const auto& call : all) {
    described.append(describe(*call));
    stacks.push_back(call->stack_.get());
  }
  if (!with_stacks) return described;

  const torch::SymbolizedTracebacks symbols = torch::symbolize(stacks);
  std::vector<py::object> frames;
  for (const torch::unwind::Frame& frame : symbols.all_frames)
    frames.push_back(py::make_tuple(decode(frame.funcname), decode(frame.filename), frame.lineno));
  for (std::size_t i = 0; i < all.size(); ++i) {
    py::list stack;
    for (const std::uint64_t frame : symbols.tracebacks[i]) stack.append(frames[frame]);
    described[i]["stack"] = stack;
  }
  return described;
}

}  // namespace gloo_rocm::pytorch
