// A limit for shared memory: ranks that spin on each other's slots, with no checks, no deadlines
// and no sleeping. It needs a core for each rank.
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "benchmarks/peers/peer.h"
#include "support/descriptor.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

constexpr int kMaxLoopRanks = 256;
constexpr std::size_t kTileBytes = 64 << 10;

// The flag shares a cache line with the start of the data.
struct alignas(128) Slot {
  std::atomic<std::uint64_t> step;
  alignas(32) std::array<std::byte, kTileBytes> bytes;
};

// Every step waits for all ranks, so no rank is more than one step ahead, and two slots per rank
// suffice.
using SlotTable = std::array<std::array<Slot, 2>, kMaxLoopRanks>;

template <class T, class Action>
void for_each_tile(std::span<T> data, Action action) {
  constexpr std::size_t kTile = kTileBytes / sizeof(T);
  for (std::size_t start = 0; start < data.size(); start += kTile) {
    action(data.subspan(start, std::min(kTile, data.size() - start)));
  }
}

class LoopPeer : public BasicPeer {
 public:
  LoopPeer(const Arguments& arguments, SlotTable& slots) : BasicPeer(arguments), slots_(slots) {
    if (size() > kMaxLoopRanks) throw InvalidArgument(concat("--ranks is at most ", kMaxLoopRanks));
  }

  void allreduce_max(std::span<double> values) override {
    post(values);
    combine(values, 0, std::ranges::max);
  }

 private:
  std::function<void()> prepare_allreduce(std::span<float> data) override {
    if (algorithm() == "sharded") {
      return [=, this] { for_each_tile(data, [this](auto tile) { sum_by_shards(tile); }); };
    }
    return [=, this] {
      for_each_tile(data, [this](auto tile) {
        post(tile);
        combine(tile, 0, std::plus{});
      });
    };
  }

  std::function<void()> prepare_broadcast(std::span<float> data, int root) override {
    return [=, this] {
      for_each_tile(data, [&](auto tile) {
        post(tile.first(rank() == root ? tile.size() : 0));
        for (int other = 0; other < size(); ++other) await<float>(other);
        if (rank() != root) std::copy_n(await<float>(root), tile.size(), tile.begin());
      });
    };
  }

  // Each rank sums one shard, and then copies the others' sums.
  void sum_by_shards(std::span<float> tile) {
    const auto start = [&](int owner) { return tile.size() * owner / size(); };
    const auto shard = [&](int owner) {
      return tile.subspan(start(owner), start(owner + 1) - start(owner));
    };
    post(tile);
    combine(shard(rank()), start(rank()), std::plus{});
    post(shard(rank()));
    for (int other = 0; other < size(); ++other) {
      if (other == rank()) continue;
      std::copy_n(await<float>(other), shard(other).size(), shard(other).begin());
    }
  }

  template <class T>
  void post(std::span<T> data) {
    Slot& slot = slots_[rank()][++step_ % 2];
    std::memcpy(slot.bytes.data(), data.data(), data.size_bytes());
    slot.step.store(step_, std::memory_order_release);
  }

  template <class T>
  const T* await(int other) const {
    const Slot& slot = slots_[other][step_ % 2];
    while (slot.step.load(std::memory_order_acquire) != step_) {
    }
    return reinterpret_cast<const T*>(slot.bytes.data());
  }

  template <class T, class Op>
  void combine(std::span<T> data, std::size_t offset, Op op) const {
    for (int other = 0; other < size(); ++other) {
      if (other == rank()) continue;
      std::transform(data.begin(), data.end(), await<T>(other) + offset, data.begin(), op);
    }
  }

  SlotTable& slots_;
  std::uint64_t step_ = 0;
};

}  // namespace

}  // namespace gloo_rocm::bench

int main(int argc, char** argv) {
  using namespace gloo_rocm::bench;
  void* slots =
      mmap(nullptr, sizeof(SlotTable), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (slots == MAP_FAILED) gloo_rocm::throw_system_error("cannot map shared memory");
  const auto join = [&](const Arguments& arguments) {
    return std::make_unique<LoopPeer>(arguments, *static_cast<SlotTable*>(slots));
  };
  return run_program(
      {"peer-loop", "bare loop", "1", {"whole", "sharded"}, join, BasicPeer::collectives()}, argc,
      argv);
}
