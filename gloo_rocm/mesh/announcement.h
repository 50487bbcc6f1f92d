// Telling other ranks something, such as a failure. A link may be in the middle of a frame, or may
// not exist, so a notice takes a connection of its own.
#pragma once

#include <functional>
#include <list>

#include "gloo_rocm/group/rank_map.h"
#include "gloo_rocm/mesh/service_thread.h"
#include "rendezvous/visit.h"

namespace gloo_rocm {

/// Does its best, briefly, and then calls `when_over`, which may destroy it.
class Announcement final : public Errand {
 public:
  Announcement(ServiceThread& thread, Directory directory, std::vector<int> ranks, WireWriter body,
               std::function<void()> when_over);

  bool is_over() const { return !when_over_; }

  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& events) const override;

 private:
  struct Notice {
    Visit visit;
    Deadline deadline;
  };

  bool send_next();
  static bool has_ended(Notice& notice);

  Directory directory_;
  std::vector<int> ranks_;
  WireWriter body_;
  std::function<void()> when_over_;
  Deadline deadline_;
  std::size_t told_ = 0;
  std::list<Notice> notices_;
};

}  // namespace gloo_rocm
