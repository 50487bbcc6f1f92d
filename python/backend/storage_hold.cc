#include "python/backend/storage_hold.h"

#include <c10/core/impl/COW.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <pthread.h>

#include <bit>
#include <mutex>

namespace gloo_rocm::pytorch {

struct StorageHold::Memory {
  int holds = 0;
  std::unique_ptr<void, c10::DeleterFnPtr> owner{nullptr, nullptr};
  c10::intrusive_ptr<c10::StorageImpl> lazy_clone;
  std::map<Usage, Users> users;
};

struct StorageHold::Table {
  std::mutex mutex;
  std::map<std::pair<const c10::StorageImpl*, const void*>, Memory> memories;
};

// The table is never destroyed, because calls may outlive static objects.
StorageHold::Table& StorageHold::table() {
  static Table* const instance = [] {
    const auto unlock = [] { table().mutex.unlock(); };
    ::pthread_atfork([] { table().mutex.lock(); }, unlock, unlock);
    return new Table;
  }();
  return *instance;
}

StorageHold::StorageHold(c10::Storage shared, Region region, const void* data)
    : storage_(std::move(shared)),
      data_(storage_.data()),
      deleter_(storage_.data_ptr().get_deleter()),
      region_(std::move(region)) {
  region_.shift(std::bit_cast<std::intptr_t>(data_) - std::bit_cast<std::intptr_t>(data));
  c10::StorageImpl& storage = *storage_.unsafeGetStorageImpl();
  const std::lock_guard lock(table().mutex);
  memory_ = &table().memories[{&storage, data_}];
  if (c10::impl::cow::is_cow_data_ptr(storage.data_ptr())) {
    // Copy-on-write memory has a reference count already.
    if (!memory_->lazy_clone) memory_->lazy_clone = c10::impl::cow::lazy_clone_storage(storage);
  } else if (!memory_->owner && storage.resizable()) {
    // The deleter stays, since allocators recognise their memory by it.
    c10::DataPtr& pointer = storage._mutable_data_ptr_no_checks();
    memory_->owner = {pointer.release_context(), pointer.get_deleter()};
  }
  ++memory_->holds;
}

std::unique_ptr<StorageHold> StorageHold::follow() const {
  auto hold = std::make_unique<StorageHold>(storage_, region_, data_);
  const std::intptr_t needed = region_.end() - std::bit_cast<std::intptr_t>(data_);
  const bool fits = hold->data_ != nullptr && std::cmp_less_equal(needed, storage_.nbytes());
  return fits ? std::move(hold) : nullptr;
}

void StorageHold::publish(const Usage& usage, c10::weak_intrusive_ptr<c10d::Work> work) {
  const std::lock_guard lock(table().mutex);
  Users& users = memory_->users[usage];
  const auto extent = static_cast<std::uintptr_t>(region_.end() - region_.start());
  const std::pair key(static_cast<int>(std::bit_width(extent)), region_.start());
  entry_.emplace(usage, users.emplace(key, std::pair(&region_, std::move(work))));
}

auto StorageHold::pending_users(c10::function_ref<bool(const Usage&)> matters) const
    -> std::vector<User> {
  std::vector<User> found;
  const std::lock_guard lock(table().mutex);
  const c10::StorageImpl* storage = storage_.unsafeGetStorageImpl();
  for (auto entry = table().memories.lower_bound({storage, nullptr});
       entry != table().memories.end() && entry->first.first == storage; ++entry) {
    const bool is_earlier = entry->first.second != data_;
    for (const auto& [usage, users] : entry->second.users) {
      if (!is_earlier && matters(usage)) find_overlapping(usage, users, found);
      if (!is_earlier || !usage.writes) continue;
      for (const auto& [key, user] : users) found.emplace_back(usage, user.second);
    }
  }
  return found;
}

void StorageHold::find_overlapping(const Usage& usage, const Users& users,
                                   std::vector<User>& found) const {
  for (auto next = users.begin(); next != users.end();) {
    const int width = next->first.first;
    const auto end = users.lower_bound({width, region_.end()});
    for (next = users.lower_bound({width, region_.start() - (std::intptr_t{1} << width)});
         next != end; ++next) {
      if (next->second.first->overlaps(region_)) found.emplace_back(usage, next->second.second);
    }
    next = users.upper_bound({width, INTPTR_MAX});
  }
}

void StorageHold::record_stream(c10::Stream stream) const {
  // The storage may have other memory by now. Without a context, this pointer frees nothing.
  const c10::DataPtr held(const_cast<void*>(data_), nullptr, deleter_, stream.device());
  c10::impl::VirtualGuardImpl(stream.device_type()).recordDataPtrOnStream(held, stream);
}

void StorageHold::release() noexcept {
  if (memory_ == nullptr) return;
  Memory& memory = *std::exchange(memory_, nullptr);
  c10::StorageImpl& storage = *storage_.unsafeGetStorageImpl();
  decltype(Table::memories)::node_type released;  // Freed after the lock is released.
  const std::lock_guard lock(table().mutex);
  if (entry_) memory.users[entry_->first].erase(entry_->second);
  if (--memory.holds > 0) return;
  released = table().memories.extract({&storage, data_});
  c10::DataPtr& pointer = storage._mutable_data_ptr_no_checks();
  if (!memory.owner || pointer.get() != data_) return;
  // Swapping frees nothing, even if another thread gives the storage new memory at this moment.
  auto&& context = pointer.move_context();
  context.swap(memory.owner);
  if (memory.owner) context.swap(memory.owner);
}

}  // namespace gloo_rocm::pytorch
