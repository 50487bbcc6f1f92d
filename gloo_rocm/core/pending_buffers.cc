#include "gloo_rocm/core/pending_buffers.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/error.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

// Stale uses are erased once there are this many more than four for each live use.
constexpr std::size_t kSpareUses = 64;

}  // namespace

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
  claim.reset(this);
  const std::size_t others = count_.load(std::memory_order_relaxed);
  count_.store(others + 1, std::memory_order_relaxed);
  for_each_use([&](const Use& use) {
    if (use.bytes == 0) return;
    if (others == 0) return enter(claim.get_deleter(), use);
    const Use* other = find_overlapping(use, /*among_writes=*/true, conflict);
    if (other == nullptr && use.writes)
      other = find_overlapping(use, /*among_writes=*/false, conflict);
    if (other == nullptr) return enter(claim.get_deleter(), use);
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

void PendingBuffers::enter(Release& claimed, const Use& use) {
  Counts& counts = uses_[use.writes ? 1 : 0][static_cast<int>(std::bit_width(use.bytes))];
  const auto [place, is_new] = counts.try_emplace(use, 0);
  if (is_new) ++stale_uses_;
  const auto free = std::ranges::find(claimed.first, nullptr);
  (free != claimed.first.end() ? *free : claimed.rest.emplace_back()) = &place->second;
  if (place->second++ == 0) --stale_uses_, ++live_uses_;
}

void PendingBuffers::release(const Release& claimed) noexcept {
  const auto lower = [this](std::size_t* count) {
    if (count != nullptr && --*count == 0) --live_uses_, ++stale_uses_;
  };
  const std::lock_guard lock(mutex_);
  std::ranges::for_each(claimed.first, lower);
  std::ranges::for_each(claimed.rest, lower);
  count_.store(count_.load(std::memory_order_relaxed) - 1, std::memory_order_relaxed);
  if (stale_uses_ <= 4 * live_uses_ + kSpareUses) return;
  for (auto& by_width : uses_) {
    for (auto& [width, alike] : by_width)
      std::erase_if(alike, [](const auto& entry) { return entry.second == 0; });
  }
  stale_uses_ = 0;
}

bool PendingBuffers::is_being_sent(CommunicatorId communicator, Extent extent) {
  const std::lock_guard lock(mutex_);
  const auto is_send = [communicator](const Use& /*use*/, const Use& other) {
    return other.is_p2p && other.communicator == communicator;
  };
  return extent.bytes > 0 && find_overlapping({address_of(extent), extent.bytes},
                                              /*among_writes=*/false, is_send) != nullptr;
}

// Erases the stale uses that it passes, so that no search passes them twice. It keeps `use` itself.
template <class Test>
auto PendingBuffers::find_overlapping(const Use& use, bool among_writes, Test test) -> const Use* {
  for (auto& [width, alike] : uses_[among_writes ? 1 : 0]) {
    const std::uintptr_t earliest = use.start - std::min(use.start, std::uintptr_t{1} << width);
    for (auto next = alike.lower_bound({earliest, 0});
         next != alike.end() && next->first.start < use.start + use.bytes;) {
      const auto entry = next++;
      const auto& [other, count] = *entry;
      if (count == 0 && other != use) {
        alike.erase(entry);
        --stale_uses_;
      } else if (count > 0 && other.start + other.bytes > use.start && test(use, other)) {
        return &other;
      }
    }
  }
  return nullptr;
}

}  // namespace gloo_rocm
