#include "tests/gloo_rocm/hip/amd_isa/caches.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace gloo_rocm::amd_isa {
namespace {

// Even memory that L2 does not keep may be kept by the caches before it.
constexpr CacheScopes kOfOneUnit{Scope::compute_unit, Scope::compute_unit, Scope::compute_unit};

void merge(std::byte* to, const LineBytes& from, const std::bitset<kLineBytes>& mask) {
  if (mask.none()) return;
  for (std::size_t i = 0; i < kLineBytes; ++i) {
    if (mask[i]) to[i] = from[i];
  }
}

// Calls `visit` with each line that an access touches, the offset in that line, the offset in the
// access, and the number of bytes.
template <class Visit>
void for_each_line(Location location, std::size_t bytes, Visit visit) {
  for (std::size_t done = 0; done < bytes;) {
    std::byte* const address = location.address + done;
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(address) % kLineBytes;
    const std::size_t part = std::min(bytes - done, kLineBytes - offset);
    visit(Location{address - offset, location.kind}, offset, done, part);
    done += part;
  }
}

// Neighbouring lanes that store to one line share a write.
std::vector<LineWrite> writes_of(std::span<const LaneAccess> lanes, unsigned bytes, Scope scope) {
  std::vector<LineWrite> writes;
  for (const LaneAccess& lane : lanes) {
    const auto* data = reinterpret_cast<const std::byte*>(lane.words.data());
    if (lane.location.kind == MemoryKind::consistent) {
      std::memcpy(lane.location.address, data, bytes);
      continue;
    }
    for_each_line(lane.location, bytes,
                  [&](Location line, std::size_t offset, std::size_t done, std::size_t part) {
                    if (writes.empty() || writes.back().line.address != line.address)
                      writes.push_back({line, scope});
                    std::memcpy(&writes.back().bytes[offset], data + done, part);
                    writes.back().mask |= std::bitset<kLineBytes>((1U << part) - 1) << offset;
                  });
  }
  return writes;
}

}  // namespace

CacheLayout cache_layout_of(std::string_view target) {
  // Each die of an MI300 has an L2. MI300A and gfx950 also keep pinned memory there.
  if (target.starts_with("gfx94") || target.starts_with("gfx95") || target.starts_with("gfx9-4"))
    return {1, false, 2, {.ordinary = Scope::shader_engine, .pinned = Scope::device}};
  if (target.starts_with("gfx9")) return {1, false, 1, {.ordinary = Scope::device}};
  // gfx12 offers no uncached memory, and its L1 is only a buffer.
  if (target.starts_with("gfx12"))
    return {2, false, 1, {Scope::device, Scope::device, Scope::device}};
  return {2, true, 1, {.ordinary = Scope::device}};
}

Scope Cache::scope_for(MemoryKind kind) const {
  return kind == MemoryKind::ordinary ? scopes_.ordinary
         : kind == MemoryKind::window ? scopes_.window
                                      : scopes_.pinned;
}

LineBytes Cache::read(Location line, Scope scope) {
  const Scope own = scope_for(line.kind);
  const auto held = lines_.find(line.address);
  if (scope <= own && held != lines_.end() && held->second.is_valid) return held->second.bytes;
  LineBytes bytes;
  if (next_ != nullptr) {
    bytes = next_->read(line, scope);
  } else {
    std::memcpy(bytes.data(), line.address, kLineBytes);
  }
  if (held != lines_.end()) merge(bytes.data(), held->second.bytes, held->second.dirty);
  if (scope <= own) {
    Line& filled = lines_.try_emplace(line.address, Line{own}).first->second;
    filled.bytes = bytes;
    filled.is_valid = true;
  }
  return bytes;
}

void Cache::write(const LineWrite& write) {
  const Scope own = scope_for(write.line.kind);
  if (policy_ == Policy::write_back && write.scope <= own) {
    Line& line = lines_.try_emplace(write.line.address, Line{own}).first->second;
    merge(line.bytes.data(), write.bytes, write.mask);
    line.dirty |= write.mask;
    return;
  }
  if (const auto held = lines_.find(write.line.address); held != lines_.end()) {
    merge(held->second.bytes.data(), write.bytes, write.mask);
    held->second.dirty &= ~write.mask;
  }
  next_ != nullptr ? next_->write(write) : merge(write.line.address, write.bytes, write.mask);
}

void Cache::invalidate(Scope scope) {
  for (auto next = lines_.begin(); next != lines_.end();) {
    Line& line = next->second;
    if (line.scope < scope) line.is_valid = false;
    next = line.is_valid || line.dirty.any() ? std::next(next) : lines_.erase(next);
  }
}

void Cache::write_back(Scope scope) {
  for (auto& [address, line] : lines_) {
    if (line.scope >= scope) continue;
    merge(address, line.bytes, line.dirty);
    line.dirty.reset();
  }
}

ComputeUnit::ComputeUnit(Cache* shader_array_cache, Cache& l2)
    : shader_array_cache_(shader_array_cache),
      l2_(l2),
      vector_cache_(kOfOneUnit, Cache::Policy::write_through,
                    shader_array_cache != nullptr ? shader_array_cache : &l2),
      scalar_cache_(vector_cache_) {}

void ComputeUnit::load(std::span<LaneAccess> lanes, unsigned bytes, Scope scope) {
  const std::byte* last_line = nullptr;
  LineBytes seen = {};
  for (LaneAccess& lane : lanes) {
    lane.words = {};
    auto* data = reinterpret_cast<std::byte*>(lane.words.data());
    if (lane.location.kind == MemoryKind::consistent) {
      std::memcpy(data, lane.location.address, bytes);
      continue;
    }
    for_each_line(lane.location, bytes,
                  [&](Location line, std::size_t offset, std::size_t done, std::size_t part) {
                    if (std::exchange(last_line, line.address) != line.address)
                      seen = read(line, scope);
                    std::memcpy(data + done, &seen[offset], part);
                  });
  }
}

LineBytes ComputeUnit::read(Location line, Scope scope) {
  LineBytes bytes = vector_cache_.read(line, scope);
  for (const Queued& entry : queue_) {
    if (entry.write.line.address == line.address)
      merge(bytes.data(), entry.write.bytes, entry.write.mask);
  }
  return bytes;
}

void ComputeUnit::store(const Wave& wave, std::span<const LaneAccess> lanes, unsigned bytes,
                        Scope scope) {
  for (const LineWrite& write : writes_of(lanes, bytes, scope)) queue_.push_back({&wave, write});
}

void ComputeUnit::store_now(const LaneAccess& lane, unsigned bytes, Scope scope) {
  for (const LineWrite& write : writes_of({&lane, 1}, bytes, scope)) {
    queue_.push_back({nullptr, write});
    complete(queue_.size() - 1);
  }
}

std::uint32_t ComputeUnit::load_scalar(Location location) {
  std::uint32_t word = 0;
  if (location.kind == MemoryKind::consistent) {
    std::memcpy(&word, location.address, sizeof word);
    return word;
  }
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(location.address) % kLineBytes;
  const LineBytes line =
      scalar_cache_.read({location.address - offset, location.kind}, Scope::compute_unit);
  std::memcpy(&word, &line[offset], sizeof word);
  return word;
}

void ComputeUnit::write_back(const Wave& wave, Scope scope) {
  queue_.push_back({&wave, {{}, scope}, /*is_write_back=*/true});
}

void ComputeUnit::invalidate(Level level, Scope scope) {
  Cache* cache = level == Level::l0   ? &vector_cache_
                 : level == Level::l1 ? shader_array_cache_
                                      : &l2_;
  if (cache != nullptr) cache->invalidate(scope);
}

bool ComputeUnit::has_queued_for(const Wave& wave) const {
  return std::ranges::find(queue_, &wave, &Queued::wave) != queue_.end();
}

void ComputeUnit::complete(std::size_t index) {
  const Queued entry = queue_[index];
  queue_.erase(queue_.begin() + static_cast<std::ptrdiff_t>(index));
  const auto must_follow = [&entry](const Queued& earlier) {
    if (entry.is_write_back) return earlier.wave == entry.wave;
    return earlier.write.line.address == entry.write.line.address &&
           (earlier.write.mask & entry.write.mask).any();
  };
  for (std::size_t next = 0; next < index;) {
    if (!must_follow(queue_[next])) {
      ++next;
      continue;
    }
    // That entry's own predecessors lie before it, and leave the queue with it.
    const std::size_t before = queue_.size();
    complete(next);
    const std::size_t left = before - queue_.size();
    index -= left;
    next -= left - 1;
  }
  entry.is_write_back ? l2_.write_back(entry.write.scope) : vector_cache_.write(entry.write);
}

void ComputeUnit::complete_all_of(const Wave& wave) {
  // Going backwards moves few entries, and complete() keeps the orders that matter.
  for (std::size_t end = queue_.size(); end > 0; end = std::min(end - 1, queue_.size())) {
    if (queue_[end - 1].wave == &wave) complete(end - 1);
  }
}

}  // namespace gloo_rocm::amd_isa
