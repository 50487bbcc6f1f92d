// The one thread of a process that runs users' callbacks, so that none of them can hold up a call.
#pragma once

#include <exception>
#include <list>
#include <memory>
#include <thread>

#include "gloo_rocm/work.h"

namespace gloo_rocm {

struct DueCallback {
  Work::Callback callback;
  std::exception_ptr error;
};

class CallbackThread {
 public:
  CallbackThread();
  CallbackThread(const CallbackThread&) = delete;
  CallbackThread& operator=(const CallbackThread&) = delete;

  /// The thread ends once it has run the callbacks that are due.
  ~CallbackThread();

  /// Takes them all out of the list.
  void run(std::list<DueCallback>& callbacks) noexcept;

 private:
  struct Queue;

  std::shared_ptr<Queue> queue_;
  std::thread thread_;
};

}  // namespace gloo_rocm
