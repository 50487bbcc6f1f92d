#include "compat/transfers.h"

#include <bit>
#include <iterator>
#include <set>

namespace gloo::compat {

void Transfers::insert(std::uint64_t slot, Transfer transfer) {
  const Key key{slot, transfer.peers.size() == 1 ? transfer.peers.front() : gloo_rocm::kAnyRank};
  const auto added = transfers_.emplace(key, std::move(transfer));
  if (added == transfers_.begin() || std::prev(added)->first != key) watch(added);
}

void Transfers::watch(Table::iterator transfer) {
  queue_.add(transfer->second.work, reinterpret_cast<std::uintptr_t>(&transfer->first));
}

std::optional<int> Transfers::wait(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  while (!std::exchange(is_aborted_, false)) {
    if (transfers_.empty()) {
      if (error_) throw IoException(*error_);
      communicators_.check();
    }
    lock.unlock();
    const std::optional<gloo_rocm::CompletionQueue::Entry> ended = queue_.wait_for(timeout);
    lock.lock();
    if (!ended) throw time_out(timeout);
    if (ended->id != 0) return consume(*std::bit_cast<const Key*>(std::uintptr_t{ended->id}));
  }
  return std::nullopt;
}

int Transfers::consume(const Key& key) {
  const auto first = transfers_.lower_bound(key);
  if (const auto next = std::next(first); next != transfers_.end() && next->first == key)
    watch(next);
  const auto node = transfers_.extract(first);
  const auto& [work, peers] = node.mapped();
  try {
    work.wait();
    return peers.size() == 1 ? peers.front() : work.sender();
  } catch (const gloo_rocm::Error& error) {
    throw IoException(error_.emplace(communicators_.explain(error)));
  }
}

void Transfers::abort_wait() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(is_aborted_, true)) queue_.add(gloo_rocm::Work());
}

IoException Transfers::time_out(std::chrono::milliseconds timeout) {
  std::set<int> late;
  for (const auto& [key, transfer] : transfers_) {
    if (!transfer.work.is_done()) late.insert(transfer.peers.begin(), transfer.peers.end());
  }
  const std::string ranks = MakeString(late.size() > 1 ? "ranks " : "rank ",
                                       MakeString(std::vector(late.begin(), late.end()), ", "));
  IoException error = communicators_.time_out(
      timeout, are_sends_ ? "send operation" : "recv operation",
      late.empty() ? "the buffer has none that waits for a peer"
                   : (are_sends_ ? "it was not received by " : "no message came from ") + ranks);
  // The caller may free the memory as soon as it has the exception.
  for (const auto& [key, transfer] : transfers_)
    communicators_.release_buffer(transfer.work, kUnlimited);
  return error;
}

// From the last to the first, or a receive would take the message of one that is cancelled.
void Transfers::release_buffer(std::chrono::milliseconds timeout) noexcept {
  const std::lock_guard lock(mutex_);
  for (auto next = transfers_.rbegin(); next != transfers_.rend(); ++next)
    communicators_.release_buffer(next->second.work, timeout);
}

}  // namespace gloo::compat
