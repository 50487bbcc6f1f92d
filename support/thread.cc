#include "support/thread.h"

#include <pthread.h>

#include <csignal>
#include <system_error>
#include <utility>

#include "gloo_rocm/error.h"
#include "support/descriptor.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

// Blocks signals in its scope, so that a thread which is started there inherits the mask. SIGSEGV
// and the like stay unblocked, or the program's handlers for them would not run.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all{};
    ::sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) ::sigdelset(&all, fault);
    ::pthread_sigmask(SIG_BLOCK, &all, &previous_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { ::pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace

std::thread start_thread(const char* name, std::function<void()> body) {
  const BlockedSignals blocked;
  try {
    return std::thread([name, run = std::move(body)] {
      ::pthread_setname_np(::pthread_self(), name);
      run();
    });
  } catch (const std::system_error& error) {
    throw Error(concat("cannot start a thread: ", error.code().message(), " (",
                       describe_limit("ulimit -u", RLIMIT_NPROC), " and ",
                       describe_limit("ulimit -v", RLIMIT_AS, 1024), ")"));
  }
}

}  // namespace gloo_rocm
