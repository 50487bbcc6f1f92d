#include "compat/transfers.h"

#include <set>

namespace gloo::compat {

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
    if (ended->id != 0) return consume(ended->id);
  }
  return std::nullopt;
}

int Transfers::consume(std::uint64_t number) {
  const auto node = transfers_.extract(number);
  if (kind_ == Kind::writes && !transfers_.empty()) watch(transfers_.begin()->first);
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
  for (const auto& [number, transfer] : transfers_) {
    if (!transfer.work.is_done()) late.insert(transfer.peers.begin(), transfer.peers.end());
  }
  const std::string ranks = MakeString(late.size() > 1 ? "ranks " : "rank ",
                                       MakeString(std::vector(late.begin(), late.end()), ", "));
  const bool are_sends = kind_ != Kind::receives;
  IoException error = communicators_.time_out(
      timeout, are_sends ? "send operation" : "recv operation",
      late.empty() ? "the buffer has none that waits for a peer"
                   : (are_sends ? "it was not received by " : "no message came from ") + ranks);
  // The caller may free the memory as soon as it has the exception.
  for (const auto& [number, transfer] : transfers_)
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
