#include "gloo_rocm/core/pending_buffers.h"

#include <bit>
#include <utility>

#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/error.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

constexpr std::size_t kMostSpare = 64;

}  // namespace

struct PendingBuffers::Entry {
  PendingBuffers* owner;
  std::vector<std::pair<Counts*, Counts::iterator>> uses{};
  Counts::node_type spare_node{};
};

void PendingBuffers::Release::operator()(Entry* entry) const noexcept {
  entry->owner->release(*entry);
}

PendingBuffers::PendingBuffers() {
  spare_.reserve(kMostSpare);
}

PendingBuffers::~PendingBuffers() = default;

// Three overlaps are allowed, because their order is defined. Collectives of one communicator and
// tag run in order. Receives overwrite each other as blocking receives would. And a receive is held
// back until the pending sends of its own communicator have read the memory.
template <class ForEachUse, class Name>
PendingBuffers::Claim PendingBuffers::claim(ForEachUse for_each_use, Name name_call) {
  const auto conflict = [](const Use& use, const Use& earlier) {
    if (use.is_p2p != earlier.is_p2p) return true;
    if (use.is_p2p)
      return !use.writes || (!earlier.writes && use.communicator != earlier.communicator);
    return use.communicator != earlier.communicator || use.tag != earlier.tag;
  };
  Claim claim;  // Declared before the lock, because releasing a claim takes the lock.
  const std::lock_guard lock(mutex_);
  if (spare_.empty()) spare_.push_back(std::make_unique<Entry>(Entry{this}));
  claim.reset(spare_.back().release());
  spare_.pop_back();
  const std::size_t others = count_.load(std::memory_order_relaxed);
  count_.store(others + 1, std::memory_order_relaxed);
  for_each_use([&](const Use& use) {
    if (use.bytes == 0) return;
    if (others == 0) return enter(*claim, use);
    const Use* other = find_overlapping(use, /*among_writes=*/true, conflict);
    if (other == nullptr && use.writes)
      other = find_overlapping(use, /*among_writes=*/false, conflict);
    if (other == nullptr) return enter(*claim, use);
    const char* kind = !other->is_p2p ? "collective" : other->writes ? "recv" : "send";
    throw InvalidArgument(
        concat(name_call(), ": a buffer of ", use.bytes, " bytes overlaps one that a pending ",
               kind, other->communicator != use.communicator ? " of another communicator" : "",
               other->writes ? " writes" : " reads", "; wait for that call first"));
  });
  return claim;
}

PendingBuffers::Claim PendingBuffers::claim(CommunicatorId communicator, Group group,
                                            const CollectiveCall& call) {
  const Signature& signature = call.header.signature;
  const Layout& layout = call.layout;
  const bool is_root = signature.root == group.rank;
  const bool is_source = signature.collective == Collective::broadcast && is_root;
  const bool only_sends = is_source || (signature.collective == Collective::reduce && !is_root);
  const bool is_one_buffer = !layout.has_shares && layout.input.first == layout.output.first;
  const auto for_each_use = [&](auto visit) {
    const auto add = [&](Extent extent, bool writes) {
      visit(
          Use{address_of(extent), extent.bytes, communicator, call.tag, /*is_p2p=*/false, writes});
    };
    const auto add_side = [&](const Side& side, bool writes) {
      add(side.stride > 0 ? Extent{side.first.data, side.stride * group.size} : side.first, writes);
      for (const Extent& share : side.table) add(share, writes);
    };
    for (const Buffer& tensor : call.tensors) {
      const bool is_copy = signature.form == Form::replicas && &tensor != call.tensors.data();
      add(extent_of(tensor), !is_source || is_copy);
    }
    if (!is_one_buffer) add_side(layout.input, /*writes=*/false);
    add_side(layout.output, !is_one_buffer || !only_sends);
  };
  return claim(for_each_use, [&] { return name_of(signature); });
}

PendingBuffers::Claim PendingBuffers::claim(CommunicatorId communicator, Group /*group*/,
                                            const P2pCall& call) {
  const Use use{address_of(call.extent), call.extent.bytes, communicator, 0,
                /*is_p2p=*/true,         !call.is_send};
  return claim([&](auto visit) { visit(use); }, [&] { return call.is_send ? "send" : "recv"; });
}

void PendingBuffers::enter(Entry& entry, const Use& use) {
  Counts& counts = uses_[use.writes ? 1 : 0][static_cast<int>(std::bit_width(use.bytes))];
  auto place = counts.lower_bound(use);
  if (place == counts.end() || place->first != use) {
    if (entry.spare_node) entry.spare_node.key() = use;
    place = entry.spare_node ? counts.insert(place, std::exchange(entry.spare_node, {}))
                             : counts.emplace_hint(place, use, 0);
  }
  entry.uses.emplace_back(&counts, place);
  ++place->second;
}

void PendingBuffers::release(Entry& entry) noexcept {
  std::unique_ptr<Entry> owned(&entry);
  const std::lock_guard lock(mutex_);
  for (const auto& [counts, place] : entry.uses) {
    if (--place->second == 0) entry.spare_node = counts->extract(place);
  }
  count_.store(count_.load(std::memory_order_relaxed) - 1, std::memory_order_relaxed);
  entry.uses.clear();
  if (spare_.size() < kMostSpare) spare_.push_back(std::move(owned));
}

bool PendingBuffers::is_being_sent(CommunicatorId communicator, Extent extent) const {
  const std::lock_guard lock(mutex_);
  const auto is_send = [communicator](const Use& /*use*/, const Use& other) {
    return other.is_p2p && other.communicator == communicator;
  };
  return extent.bytes > 0 && find_overlapping({address_of(extent), extent.bytes},
                                              /*among_writes=*/false, is_send) != nullptr;
}

template <class Test>
auto PendingBuffers::find_overlapping(const Use& use, bool among_writes, Test test) const
    -> const Use* {
  for (const auto& [width, alike] : uses_[among_writes ? 1 : 0]) {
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
