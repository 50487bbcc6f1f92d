#include "gloo_rocm/p2p/overdue_messages.h"

#include "support/remote_error.h"

namespace gloo_rocm {
namespace {

// A diagnosis takes descriptors. Beyond this many, an error names only the rank that was awaited.
constexpr std::size_t kMostDiagnoses = 8;

}  // namespace

void OverdueMessages::add(P2pCall& call, const CallTimeout& timeout, std::string remarks) {
  const auto [entry, is_new] = by_peer_.try_emplace(call.peer);
  Batch& batch = entry->second;
  batch.entries.push_back({&call, timeout.what(), std::move(remarks)});
  if (!is_new) return;
  batch.awaited = timeout.awaited;
  const auto on_done = [this, &batch] {
    batch.is_done = true;
    connections_.notifier().notify();
  };
  if (by_peer_.size() > kMostDiagnoses) return on_done();
  EventLoop& loop = connections_.job()->loop();
  const EventLoop::Lock lock = loop.lock();
  batch.diagnosis.emplace(loop, connections_.ranks(), connections_.recorder().read(), std::nullopt,
                          timeout, on_done);
}

std::vector<std::pair<P2pCall*, RemoteError>> OverdueMessages::take_diagnosed() {
  std::vector<std::pair<P2pCall*, RemoteError>> errors;
  for (auto next = by_peer_.begin(); next != by_peer_.end();) {
    const auto& [awaited, entries, diagnosis, is_done] = next->second;
    if (!is_done) {
      ++next;
      continue;
    }
    const EventLoop::Lock lock = connections_.job()->loop().lock();
    if (diagnosis && diagnosis->found()) throw RemoteError(*diagnosis->found());
    for (const auto& [call, cause, remarks] : entries) {
      const RemoteError error =
          diagnosis ? diagnosis->explain_timeout(cause) : RemoteError::timeout(cause, awaited);
      errors.emplace_back(call, RemoteError::timeout(error.what() + remarks, error.late()));
    }
    next = by_peer_.erase(next);
  }
  return errors;
}

void OverdueMessages::clear() noexcept {
  if (by_peer_.empty()) return;
  const EventLoop::Lock lock = connections_.job()->loop().lock();
  by_peer_.clear();
}

}  // namespace gloo_rocm
