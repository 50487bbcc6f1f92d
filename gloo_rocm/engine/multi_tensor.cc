#include "gloo_rocm/engine/multi_tensor.h"

#include <algorithm>
#include <map>
#include <utility>

#include "gloo_rocm/core/workspace.h"

namespace gloo_rocm {
namespace {

// From this size on, a collective of its own costs a tensor less than being copied twice.
constexpr std::size_t kTooLargeToPack = 256 << 10;

Task collective_on(const CollectiveCall& call, Group group, Extent extent, DataType type) {
  Task task{call.plan_key(), call.arithmetic(group.size), {{extent}, {extent}}};
  task.key.traits.bytes = extent.bytes;
  task.arithmetic.type = type;
  return task;
}

Task local_task(PlanKey::Kind kind, const CollectiveCall& call, std::vector<Extent> from,
                std::vector<Extent> to) {
  const auto count = static_cast<int>(from.size());
  // The collective only selects the tiling, and any collective with shares has the right tiling.
  const CallTraits traits{.collective = Collective::reduce_scatter,
                          .bytes = std::ranges::max(from, {}, &Extent::bytes).bytes,
                          .is_on_device = call.traits.is_on_device};
  return {{.traits = traits, .kind = kind, .root = count},
          call.arithmetic(count),
          {{.table = std::move(from)}, {.table = std::move(to)}, /*has_shares=*/true}};
}

class Fusion {
 public:
  Fusion(const CollectiveCall& call, Group group, std::byte* bucket)
      : call_(call), group_(group), bucket_(bucket) {}

  std::vector<Task> tasks() && {
    for (const Buffer& tensor : call_.tensors) add(extent_of(tensor), tensor.type());
    for (auto& [type, batch] : batches_) flush(batch, type);
    // Even a call with no data runs a collective, so that the ranks compare their call headers.
    // Its operator is a sum, because the call's own may not apply to bytes.
    if (tasks_.empty()) {
      tasks_.push_back(collective_on(call_, group_, {}, DataType::uint8));
      tasks_.back().arithmetic = {DataType::uint8, ReduceOp::sum, group_.size};
    }
    return std::move(tasks_);
  }

 private:
  struct Batch {
    std::vector<Extent> tensors;
    std::vector<Extent> places;
    std::size_t bytes = 0;
  };

  void add(Extent tensor, DataType type) {
    if (tensor.bytes >= kTooLargeToPack)
      return tasks_.push_back(collective_on(call_, group_, tensor, type));
    if (tensor.bytes == 0) return;
    Batch& batch = batches_[type];
    if (batch.bytes + tensor.bytes > kBucketBytes) flush(batch, type);
    batch.tensors.push_back(tensor);
    batch.places.push_back({bucket_ + batch.bytes, tensor.bytes});
    batch.bytes += tensor.bytes;
  }

  void flush(Batch& full, DataType type) {
    const auto [tensors, places, bytes] = std::exchange(full, {});
    if (tensors.size() == 1)
      return tasks_.push_back(collective_on(call_, group_, tensors[0], type));
    const Signature& signature = call_.header.signature;
    const bool is_broadcast = signature.collective == Collective::broadcast;
    const bool is_root = group_.rank == signature.root;
    if (!is_broadcast || is_root) add_copy(tensors, places, type);
    tasks_.push_back(collective_on(call_, group_, {bucket_, bytes}, type));
    if (!is_broadcast || !is_root) add_copy(places, tensors, type);
  }

  // The type decides the poison.
  void add_copy(const std::vector<Extent>& from, const std::vector<Extent>& to, DataType type) {
    tasks_.push_back(local_task(PlanKey::Kind::copy, call_, from, to));
    tasks_.back().arithmetic.type = type;
  }

  const CollectiveCall& call_;
  Group group_;
  std::byte* bucket_;
  std::map<DataType, Batch> batches_;
  std::vector<Task> tasks_;
};

std::vector<Task> tasks_for_replicas(const CollectiveCall& call, Group group) {
  std::vector<Extent> replicas;
  for (const Buffer& replica : call.tensors) replicas.push_back(extent_of(replica));
  const Signature& signature = call.header.signature;
  Task collective = collective_on(call, group, replicas[0], signature.type);

  std::vector<Task> tasks;
  // Ranks may differ in their number of replicas, so each rank scales in its fold, even if it has
  // a single replica.
  const bool is_scaled = signature.op == ReduceOp::scaled_sum;
  if (signature.collective == Collective::allreduce && (replicas.size() > 1 || is_scaled))
    tasks.push_back(local_task(PlanKey::Kind::fold, call, replicas, {replicas[0]}));
  if (is_scaled) collective.arithmetic.op = ReduceOp::sum;
  tasks.push_back(std::move(collective));
  if (replicas.size() > 1) {
    tasks.push_back(local_task(PlanKey::Kind::copy, call,
                               std::vector(replicas.size() - 1, replicas[0]),
                               {replicas.begin() + 1, replicas.end()}));
  }
  return tasks;
}

// The products need memory of their own. An enqueued allreduce keeps them in its output, which
// saves launches. Any other call goes through the bucket, a part at a time.
std::vector<Task> premultiplied_tasks(const CollectiveCall& call, Group group, std::byte* bucket) {
  const auto& [input, output, has_shares] = call.layout;
  const int shares = has_shares ? group.size : 1;
  const std::size_t bytes = call.traits.bytes;
  const bool is_whole = call.traits.is_enqueued && call.traits.collective == Collective::allreduce;
  const std::size_t most =
      is_whole ? bytes : kBucketBytes / shares / kBlockAlignment * kBlockAlignment;
  std::vector<Task> tasks;
  for (std::size_t start = 0; start < bytes || tasks.empty(); start += most) {
    const std::size_t part = std::min(most, bytes - start);
    const Extent products{is_whole ? output.first.data : bucket, part};
    Task& task = tasks.emplace_back(
        Task{call.plan_key(),
             call.arithmetic(group.size),
             {{products, has_shares ? most : 0}, {{output.first.data + start, part}}, has_shares},
             Premultiplication{{{input.first.data + start, part}, input.stride},
                               shares,
                               *call.reduction.own_factor()}});
    task.key.traits.bytes = part;
  }
  return tasks;
}

// An average of the sum alone, which stands for all ranks' inputs, divides it.
std::vector<Task> wrapping_tasks(const CollectiveCall& call, Group group) {
  std::vector<Task> tasks{{call.plan_key(), call.arithmetic(group.size), call.layout}};
  tasks[0].arithmetic.op = ReduceOp::sum;
  if (call.traits.collective != Collective::reduce || group.rank == call.header.signature.root) {
    const Extent sum = call.layout.output.first;
    tasks.push_back(local_task(PlanKey::Kind::fold, call, {sum}, {sum}));
    tasks.back().arithmetic.inputs = group.size;
  }
  return tasks;
}

}  // namespace

std::vector<Task> tasks_for(const CollectiveCall& call, Group group, std::byte* bucket) {
  const Form form = call.header.signature.form;
  if (form == Form::fused) return Fusion(call, group, bucket).tasks();
  if (form == Form::replicas) return tasks_for_replicas(call, group);
  if (form == Form::premultiplied) return premultiplied_tasks(call, group, bucket);
  if (form == Form::wrapping) return wrapping_tasks(call, group);
  return {{call.plan_key(), call.arithmetic(group.size), call.layout}};
}

}  // namespace gloo_rocm
