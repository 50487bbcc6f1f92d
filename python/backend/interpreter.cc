#include "python/backend/interpreter.h"

#include <pybind11/pybind11.h>
#include <unistd.h>

namespace gloo_rocm::pytorch {
namespace {

// Only the main thread runs them. Any other would be ended here if it outlived the interpreter.
void run_signal_handlers() {
  if (::gettid() != ::getpid() || Py_IsInitialized() == 0) return;
  const pybind11::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

}  // namespace

bool wait_interruptibly(c10::function_ref<bool(std::chrono::milliseconds)> wait_for,
                        Deadline deadline) {
  while (!wait_for(std::chrono::ceil<std::chrono::milliseconds>(
      deadline.at_most(kSignalInterval).remaining()))) {
    if (deadline.has_passed()) return false;
    run_signal_handlers();
  }
  return true;
}

WithoutGil::WithoutGil()
    : thread_state_(Py_IsInitialized() != 0 && PyGILState_Check() != 0 ? PyEval_SaveThread()
                                                                       : nullptr) {}

WithoutGil::~WithoutGil() {
  if (thread_state_ != nullptr) PyEval_RestoreThread(static_cast<PyThreadState*>(thread_state_));
}

}  // namespace gloo_rocm::pytorch
