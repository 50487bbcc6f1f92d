#include "gloo_rocm/engine/pending_buffers.h"

#include <bit>
#include <utility>

#include "gloo_rocm/error.h"
#include "gloo_rocm/mesh/mesh.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

std::uintptr_t start_of(Extent extent) {
  return reinterpret_cast<std::uintptr_t>(extent.data);
}

int width_of(std::size_t bytes) {
  return static_cast<int>(std::bit_width(bytes));
}

}  // namespace

std::shared_ptr<void> PendingBuffers::claim(const Mesh& mesh, const CollectiveCall& call) {
  const Signature& signature = call.call.signature;
  const Group group = mesh.group();
  const bool is_source =
      signature.collective == Collective::broadcast && signature.root == group.rank;
  std::vector<Use> uses;
  const auto add = [&](Extent extent, bool writes) {
    uses.push_back({start_of(extent), extent.bytes, &mesh, call.tag, false, writes});
  };
  const auto add_side = [&](const Side& side, bool writes) {
    add(side.stride > 0 ? Extent{side.first.data, side.stride * group.size} : side.first, writes);
    for (const Extent& share : side.table) add(share, writes);
  };
  for (const Buffer& tensor : call.tensors)
    add(extent_of(tensor), !is_source || (signature.form == Form::replicas && !uses.empty()));
  const bool is_one_buffer =
      !call.layout.has_shares && call.layout.input.first == call.layout.output.first;
  const bool only_sends =
      is_source || (signature.collective == Collective::reduce && signature.root != group.rank);
  if (!is_one_buffer) add_side(call.layout.input, /*writes=*/false);
  add_side(call.layout.output, !is_one_buffer || !only_sends);
  return claim(std::move(uses), name_of(signature));
}

std::shared_ptr<void> PendingBuffers::claim(const Mesh& mesh, const Message& message) {
  return claim({{start_of(message.extent), message.extent.bytes, &mesh, 0, true, !message.is_send}},
               message.is_send ? "send" : "recv");
}

// Collectives with one tag run in order. Receives overwrite each other as they would one by one,
// and the mailbox holds a message back until its own communicator's sends have read the memory.
std::shared_ptr<void> PendingBuffers::claim(std::vector<Use> uses, const std::string& name) {
  std::erase_if(uses, [](const Use& use) { return use.bytes == 0; });
  const auto conflict = [](const Use& use, const Use& earlier) {
    if (!use.writes && !earlier.writes) return false;
    if (use.is_message != earlier.is_message) return true;
    if (use.is_message) return !use.writes || (!earlier.writes && use.mesh != earlier.mesh);
    return use.mesh != earlier.mesh || use.tag != earlier.tag;
  };
  const auto held = std::make_shared<std::vector<Use>>();
  held->reserve(uses.size());
  const std::shared_ptr<void> claim(
      nullptr, [self = shared_from_this(), held](void* /*nothing*/) { self->release(*held); });
  const std::lock_guard lock(mutex_);
  for (const Use& use : uses) {
    const Use* other = find_overlapping(use, conflict);
    if (other == nullptr) continue;
    throw InvalidArgument(
        concat(name, ": a buffer of ", use.bytes, " bytes overlaps one that a pending ",
               other->is_message ? (other->writes ? "recv" : "send") : "collective",
               other->mesh != use.mesh ? " of another communicator" : "",
               other->writes ? " writes" : " reads", "; wait for that call first"));
  }
  for (const Use& use : uses) {
    ++uses_[width_of(use.bytes)][use];
    held->push_back(use);
    ++count_;
  }
  return claim;
}

void PendingBuffers::release(const std::vector<Use>& uses) {
  const std::lock_guard lock(mutex_);
  for (const Use& use : uses) {
    std::map<Use, std::size_t>& alike = uses_[width_of(use.bytes)];
    if (const auto entry = alike.find(use); --entry->second == 0) alike.erase(entry);
  }
  count_ -= uses.size();
}

bool PendingBuffers::is_being_sent(const Mesh& mesh, Extent extent) const {
  const std::lock_guard lock(mutex_);
  const auto is_send = [&mesh](const Use& /*use*/, const Use& other) {
    return other.is_message && !other.writes && other.mesh == &mesh;
  };
  return extent.bytes > 0 && find_overlapping({start_of(extent), extent.bytes}, is_send) != nullptr;
}

template <class Test>
auto PendingBuffers::find_overlapping(const Use& use, Test test) const -> const Use* {
  for (const auto& [width, alike] : uses_) {
    const std::uintptr_t earliest = use.start - std::min(use.start, std::uintptr_t{1} << width);
    for (auto entry = alike.lower_bound({earliest, 0});
         entry != alike.end() && entry->first.start < use.start + use.bytes; ++entry) {
      const Use& other = entry->first;
      if (other.start + other.bytes > use.start && test(use, other)) return &other;
    }
  }
  return nullptr;
}

}  // namespace gloo_rocm
