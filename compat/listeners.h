// The receives that wait for notices.
//
// They are posted only while a notice is expected. One that is left over would fail the group when
// its peer leaves, as a peer may. One for a single peer is preferred, because it does notice that.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "compat/notice.h"
#include "gloo_rocm/communicator.h"

namespace gloo::compat {

class Listeners {
 public:
  struct Listener {
    gloo_rocm::Work work;
    std::shared_ptr<Notice> notice;
  };

  /// Returns the new listener, whose notice must be kept until its work is done, if one was needed.
  /// While there is one for kAnyRank, it serves for all.
  std::optional<Listener> listen_to(gloo_rocm::Communicator& ranks, int peer);

  bool listens_to_any() const { return listeners_.contains(gloo_rocm::kAnyRank); }

  /// Adds the notices that have come, each peer's in order. Then throws if a receive has failed.
  void collect(std::vector<Announcement>& heard);

  void clear() { listeners_.clear(); }

 private:
  std::map<int, Listener> listeners_;
};

}  // namespace gloo::compat
