// Telling all other ranks of a failure. A link may be in the middle of a frame, or may not exist, so
// a notice takes a connection of its own.
#pragma once

#include <functional>
#include <list>

#include "gloo_rocm/mesh/directory.h"
#include "gloo_rocm/mesh/service_thread.h"
#include "rendezvous/failure.h"
#include "rendezvous/visit.h"

namespace gloo_rocm {

/// Does its best, briefly, and then calls `when_over`, which may destroy it.
class Announcement final : public Errand {
 public:
  Announcement(ServiceThread& thread, const Directory& directory, const Failure& failure,
               std::function<void()> when_over);

  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& events) const override;

 private:
  struct Notice {
    Visit visit;
    Deadline deadline;
  };

  bool send_next();
  static bool is_over(Notice& notice);

  const Directory& directory_;
  WireWriter body_;
  std::function<void()> when_over_;
  Deadline deadline_;
  int distance_ = 1;  // To the next rank to tell.
  std::list<Notice> notices_;
};

}  // namespace gloo_rocm
