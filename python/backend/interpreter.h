// Waiting in a way that suits Python: without the GIL, and running its signal handlers.
#pragma once

#include <c10/util/FunctionRef.h>

#include <chrono>

#include "support/deadline.h"

namespace gloo_rocm::pytorch {

/// The longest that a wait goes without running Python's signal handlers.
inline constexpr std::chrono::milliseconds kSignalInterval{100};

/// Repeats `wait_for`, which takes a time limit, until it is true. False at the deadline. Throws
/// what a signal handler raises, such as KeyboardInterrupt.
bool wait_interruptibly(c10::function_ref<bool(std::chrono::milliseconds)> wait_for,
                        Deadline deadline = Deadline::never());

/// Whether this thread is in a signal handler that such a wait has called.
bool is_in_signal_handler();

/// Whether this thread is in an `except` or `finally` block for an exception, other than a
/// SystemExit that reports success.
bool is_handling_error();

/// Whether this thread has run Python code, and may still take the GIL to look at that code.
bool may_have_python_stack();

/// Says that this thread is about to shut the interpreter down.
void note_exiting_thread();

/// Makes the process end with status 1 once the interpreter has shut down. An exception in an exit
/// handler would leave the status at 0.
void fail_at_exit();

/// Releases the GIL for a scope, if this thread holds it. A daemon thread that has outlived
/// the interpreter stays at the scope's end for ever.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  void* thread_state_;
};

}  // namespace gloo_rocm::pytorch
