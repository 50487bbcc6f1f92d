// The way from a wave to memory: a queue of stores, and then the caches. It follows the memory
// models in LLVM's "User Guide for AMDGPU Backend", and is as stale as they allow: a cache never
// drops a line, and never writes a line back, until an instruction makes it.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tests/gloo_rocm/hip/amd_isa/instruction.h"
#include "tests/gloo_rocm/hip/amd_isa/memory.h"

namespace gloo_rocm::amd_isa {

/// A cache's scope says who shares it. An access with a wider scope bypasses the cache, and only a
/// fence with a wider scope invalidates it or writes it back. It depends on the kind of memory.
struct CacheScopes {
  Scope ordinary = Scope::none;
  Scope window = Scope::none;
  Scope pinned = Scope::none;
};

/// What differs between architectures.
struct CacheLayout {
  int units_per_block;  ///< How many compute units run the waves of one block.
  bool has_shader_array_cache;
  int l2_caches;  ///< Of one GPU.
  CacheScopes l2;
};

CacheLayout cache_layout_of(std::string_view target);

using LineBytes = std::array<std::byte, kLineBytes>;

/// Some bytes of one line, on their way to memory.
struct LineWrite {
  Location line;
  Scope scope;
  LineBytes bytes = {};
  std::bitset<kLineBytes> mask = {};
};

class Cache {
 public:
  enum class Policy { write_through, write_back };

  /// `next` is null for the last cache before memory.
  Cache(CacheScopes scopes, Policy policy, Cache* next)
      : scopes_(scopes), policy_(policy), next_(next) {}

  LineBytes read(Location line, Scope scope);
  void write(const LineWrite& write);

  /// Neither concerns the next cache. An invalidation keeps the dirty bytes.
  void invalidate(Scope scope);
  void write_back(Scope scope);

 private:
  struct Line {
    Scope scope;
    bool is_valid = false;
    LineBytes bytes = {};
    std::bitset<kLineBytes> dirty = {};
  };

  Scope scope_for(MemoryKind kind) const;

  CacheScopes scopes_;
  Policy policy_;
  Cache* next_;
  std::unordered_map<std::byte*, Line> lines_;
};

/// What one lane loads or stores.
struct LaneAccess {
  Location location;
  std::array<std::uint32_t, 4> words;
};

/// The waves of a compute unit see each other's stores at once. Others see a store only after it
/// has left the unit's queue, which stores do in any order unless they overlap.
class ComputeUnit {
 public:
  /// `shader_array_cache` may be null.
  ComputeUnit(Cache* shader_array_cache, Cache& l2);

  void load(std::span<LaneAccess> lanes, unsigned bytes, Scope scope);
  void store(const Wave& wave, std::span<const LaneAccess> lanes, unsigned bytes, Scope scope);

  /// A store that does not enter the queue, and so overtakes all but those that it overlaps.
  void store_now(const LaneAccess& lane, unsigned bytes, Scope scope);

  /// The scalar cache sees no store of a vector instruction, and no fence invalidates it.
  std::uint32_t load_scalar(Location location);

  /// Queues a write-back of L2. It follows the earlier stores of this wave, but of no other wave.
  void write_back(const Wave& wave, Scope scope);

  /// The levels, as gfx10 names them. Its L0 is the L1 of gfx9.
  enum class Level { l0, l1, l2 };
  void invalidate(Level level, Scope scope);

  std::size_t queued() const { return queue_.size(); }
  bool has_queued_for(const Wave& wave) const;
  bool is_single_word(std::size_t index) const {
    return !queue_[index].is_write_back && queue_[index].write.mask.count() <= 8;
  }

  /// Completes this entry of the queue, after the entries that it must follow.
  void complete(std::size_t index);
  void complete_all_of(const Wave& wave);

 private:
  struct Queued {
    const Wave* wave;
    LineWrite write;  // For a write-back, only its scope counts.
    bool is_write_back = false;
  };

  LineBytes read(Location line, Scope scope);

  Cache* shader_array_cache_;
  Cache& l2_;
  Cache vector_cache_;
  Cache scalar_cache_;
  std::vector<Queued> queue_;
};

}  // namespace gloo_rocm::amd_isa
