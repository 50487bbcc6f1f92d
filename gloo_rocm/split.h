// One rank's side of a split: it allgathers the colors and keys, makes its part (the new
// communicator), and learns by an allreduce whether all ranks have succeeded.
//
// A part that is never taken is destroyed by the thread that drives its parent. Only then does that
// thread wait for the event loop, which may first have to propagate an error of the part.
#pragma once

#include <exception>
#include <mutex>
#include <vector>

#include "gloo_rocm/communicator.h"
#include "gloo_rocm/core/task.h"
#include "gloo_rocm/submit.h"

namespace gloo_rocm::detail {

class Split final : public Continuation {
 public:
  /// Throws InvalidArgument. `parent` is used until the call ends.
  Split(CommunicatorImpl& parent, int color, int key);

  /// Gives the allgather its buffers.
  void set_buffers(CallBuilder& call);

  const Task* next() override;
  std::exception_ptr conclude() override;
  void abandon() noexcept override { part_ = Communicator(nullptr); }

  /// Hands over the part, on any thread, once the split has succeeded. Throws InvalidArgument the
  /// second time.
  Communicator take();

 private:
  struct ColorAndKey {
    int color;
    int key;
  };

  std::vector<int> members() const;

  CommunicatorImpl& parent_;
  const ColorAndKey own_;
  std::vector<ColorAndKey> all_;

  bool is_checking_ = false;
  Task check_;
  int failed_rank_ = -1;
  std::exception_ptr error_;

  std::mutex taking_mutex_;
  Communicator part_{nullptr};
};

}  // namespace gloo_rocm::detail
