// Keeps a storage's memory alive during a call, and knows which pending calls use it.
//
// A reference to the storage is not enough: resizing it frees its memory. So the first hold takes
// the ownership of the memory away from the storage, which keeps pointing to it, and the last hold
// gives it back, or frees the memory if the storage has moved on.
#pragma once

#include <c10/core/Storage.h>
#include <c10/core/Stream.h>

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <utility>
#include <vector>

#include "python/backend/callback_order.h"
#include "python/backend/region.h"

namespace gloo_rocm::pytorch {

/// How a call uses a tensor.
struct Usage {
  enum class Call : std::uint8_t { collective, send, receive };

  Call call = Call::collective;
  std::uint64_t group = 0;
  CallerTag tag = CallerTag::program;
  bool writes = false;
  bool is_staged = false;

  auto operator<=>(const Usage&) const = default;
};

/// Different threads may have holds on the same storage.
class StorageHold {
 public:
  explicit StorageHold(const at::Tensor& tensor)
      : StorageHold(tensor.storage(), Region(tensor), tensor.storage().data()) {}

  /// Holds the storage's present memory. `region` is relative to `data`, which may be memory that
  /// the storage had earlier.
  StorageHold(c10::Storage shared, Region region, const void* data);
  StorageHold(const StorageHold&) = delete;
  StorageHold& operator=(const StorageHold&) = delete;
  ~StorageHold() { release(); }

  const Region& region() const { return region_; }

  /// Whether the storage has other memory by now.
  bool has_moved() const { return storage_.data() != data_; }

  /// A hold on the same elements in the storage's present memory, or null if that is too small.
  std::unique_ptr<StorageHold> follow() const;

  /// Lets later calls find `work` through pending_users(), until release().
  void publish(const Usage& usage, c10::weak_intrusive_ptr<c10d::Work> work);

  /// The published calls that use some of the same bytes in a way that `matters`, and the calls
  /// whose results have yet to arrive from memory that the storage had earlier.
  using User = std::pair<Usage, c10::weak_intrusive_ptr<c10d::Work>>;
  std::vector<User> pending_users(c10::function_ref<bool(const Usage&)> matters) const;

  /// Keeps the caching allocator from reusing the held memory before the work that is on `stream`
  /// when the memory is freed has ended.
  void record_stream(c10::Stream stream) const;

  /// Unlike the destructor, it never takes the GIL.
  void release() noexcept;

 private:
  struct Memory;
  struct Table;

  // Keyed by the bit width of a region's extent, which bounds how far back an overlapping region
  // starts, and then by the region's start.
  using Users = std::multimap<std::pair<int, std::intptr_t>,
                              std::pair<const Region*, c10::weak_intrusive_ptr<c10d::Work>>>;

  static Table& table();
  void find_overlapping(const Usage& usage, const Users& users, std::vector<User>& found) const;

  c10::Storage storage_;
  const void* data_;
  c10::DeleterFnPtr deleter_;
  Region region_;
  Memory* memory_;
  std::optional<std::pair<Usage, Users::iterator>> entry_;
};

}  // namespace gloo_rocm::pytorch
