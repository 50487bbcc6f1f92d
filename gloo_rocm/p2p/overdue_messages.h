// Sends and receives that have timed out, while a hang diagnosis finds out who is late. Unlike the
// diagnosis of a collective, this leaves the communicator as it is.
#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gloo_rocm/core/operation.h"
#include "gloo_rocm/group/connections.h"

namespace gloo_rocm {

class OverdueMessages {
 public:
  explicit OverdueMessages(Connections& connections) : connections_(connections) {}
  OverdueMessages(const OverdueMessages&) = delete;
  OverdueMessages& operator=(const OverdueMessages&) = delete;
  ~OverdueMessages() { clear(); }

  bool is_empty() const { return by_peer_.empty(); }

  /// The diagnosis goes between the message of `timeout` and `remarks`. The engine's notifier is
  /// notified when it is done.
  void add(P2pCall& call, const CallTimeout& timeout, std::string remarks);

  /// Removes the calls whose diagnosis is done, and returns them with their errors. Throws
  /// RemoteError if a diagnosis has found an error of the whole group.
  std::vector<std::pair<P2pCall*, RemoteError>> take_diagnosed();

  /// Whether such a call has this `peer`, which may be kAnyRank.
  bool awaits(int peer) const { return by_peer_.contains(peer); }

  void clear() noexcept;

 private:
  struct Entry {
    P2pCall* call;
    std::string cause;
    std::string remarks;
  };

  // The calls with one peer share a diagnosis.
  struct Batch {
    std::vector<int> awaited;
    std::vector<Entry> entries;
    std::optional<Diagnosis> diagnosis;  // Needs the event loop's lock.
    std::atomic<bool> is_done = false;
  };

  Connections& connections_;
  std::map<int, Batch> by_peer_;
};

}  // namespace gloo_rocm
