// Forms a group: at once, or for a lazy device on a thread of its own.
#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <thread>

#include "compat/group.h"
#include "gloo/compat/connect.h"

namespace gloo::compat {

class Start {
 public:
  Start(gloo_rocm::Options options, Meeting meeting, bool is_deferred);

  /// Gives up on a group that has not formed, after a moment: the others may still need it.
  ~Start();

  /// Waits for the group, and hands it over. Throws IoException if there is none. Call it once.
  std::unique_ptr<Group> finish() { return group_.get(); }

  enum class Stage : std::uint8_t { fetching, joining, abandoned };

 private:
  std::shared_ptr<std::atomic<Stage>> stage_ = std::make_shared<std::atomic<Stage>>();
  std::future<std::unique_ptr<Group>> group_;
  std::thread thread_;
};

}  // namespace gloo::compat
