#include "python/backend/interpreter.h"

#include <c10/util/ScopeExit.h>
#include <pybind11/pybind11.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <thread>
#include <utility>

namespace gloo_rocm::pytorch {
namespace {

thread_local bool is_running_handlers = false;
std::atomic<std::thread::id> exiting_thread;

// Only the main thread runs signal handlers. Any other thread would be ended here if it outlived
// the interpreter.
void run_signal_handlers() {
  if (::gettid() != ::getpid() || Py_IsInitialized() == 0) return;
  const pybind11::gil_scoped_acquire gil;
  const auto end = c10::make_scope_exit(
      [was = std::exchange(is_running_handlers, true)] { is_running_handlers = was; });
  if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

bool has_outlived_interpreter() {
  const std::thread::id exiting = exiting_thread;
  return exiting != std::thread::id() && exiting != std::this_thread::get_id() &&
         Py_IsInitialized() == 0;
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

bool is_in_signal_handler() {
  return is_running_handlers;
}

bool is_handling_error() {
  if (Py_IsInitialized() == 0) return false;
  const pybind11::gil_scoped_acquire gil;
  const pybind11::object error =
      pybind11::module_::import("sys").attr("exc_info")()[pybind11::int_(1)];
  if (!pybind11::isinstance(error, PyExc_SystemExit)) return !error.is_none();
  return static_cast<bool>(pybind11::bool_(pybind11::object(error.attr("code"))));
}

bool may_have_python_stack() {
  return exiting_thread.load() == std::thread::id() && Py_IsInitialized() != 0 &&
         PyGILState_GetThisThreadState() != nullptr;
}

void note_exiting_thread() {
  exiting_thread = std::this_thread::get_id();
}

void fail_at_exit() {
  const pybind11::gil_scoped_acquire gil;
  Py_AtExit([] { std::exit(EXIT_FAILURE); });
}

WithoutGil::WithoutGil()
    : thread_state_(Py_IsInitialized() != 0 && PyGILState_Check() != 0 ? PyEval_SaveThread()
                                                                       : nullptr) {}

// Before 3.13.8, Python would end a thread that outlives the interpreter when it asks for the GIL.
// The thread would unwind through a destructor of pybind11's, which aborts the process.
WithoutGil::~WithoutGil() {
  while (has_outlived_interpreter()) ::pause();
  if (thread_state_ != nullptr) PyEval_RestoreThread(static_cast<PyThreadState*>(thread_state_));
}

}  // namespace gloo_rocm::pytorch
