#include "support/descriptor.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <system_error>
#include <vector>

#include "gloo_rocm/error.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

std::mutex fork_mutex;

// Indexed by descriptor number. Not destroyed at exit, when threads may still close sockets.
std::vector<bool>* is_uninherited = nullptr;

}  // namespace

unsigned ForkLock::current_generation = 1;

// Runs in a newly forked child, where only async-signal-safe functions may be called.
void close_uninherited() {
  ++ForkLock::current_generation;
  if (is_uninherited == nullptr) return;
  for (std::size_t number = 0; number < is_uninherited->size(); ++number) {
    if ((*is_uninherited)[number]) ::close(static_cast<int>(number));
  }
  is_uninherited->clear();
}

// Runs at load time, since a fork that is under way skips handlers that are registered later.
[[gnu::constructor]] static void register_fork_handlers() {
  ::pthread_atfork([] { fork_mutex.lock(); }, [] { fork_mutex.unlock(); },
                   [] {
                     close_uninherited();
                     fork_mutex.unlock();
                   });
}

ForkLock::ForkLock() {
  fork_mutex.lock();
}

ForkLock::~ForkLock() {
  fork_mutex.unlock();
}

Descriptor::~Descriptor() {
  const int number = get();
  if (number < 0) return;
  if (generation_ == 0) {
    ::close(number);
  } else {
    close_by([number] { ::close(number); });
  }
}

Descriptor Descriptor::mark_uninherited(int number) {
  Descriptor opened(number);
  if (!opened) return opened;
  // If the program has closed stderr, a socket must not take its number, or whatever is printed
  // would go to a peer.
  if (number <= STDERR_FILENO) {
    if (Descriptor higher(::fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)); higher) {
      opened = std::move(higher);
    }
  }
  const auto index = static_cast<std::size_t>(opened.number_);
  if (is_uninherited == nullptr) is_uninherited = new std::vector<bool>;
  if (index >= is_uninherited->size()) is_uninherited->resize(index + 1);
  (*is_uninherited)[index] = true;
  opened.generation_ = ForkLock::generation();
  return opened;
}

void Descriptor::release() {
  if (generation_ != 0 && get() >= 0) (*is_uninherited)[static_cast<std::size_t>(number_)] = false;
  number_ = -1;
}

std::string describe_errno(int code) {
  std::string words = std::generic_category().message(code);
  if (code == EMFILE)
    words += concat(" (the limit is ", descriptor_limit(), "; raise it with ulimit -n)");
  if (code == ENFILE) words += " (the system's limit is fs.file-max)";
  if (code == ENOMEM) {
    words += concat(" (", describe_limit("ulimit -v", RLIMIT_AS, 1024), " and ",
                    describe_limit("ulimit -d", RLIMIT_DATA, 1024),
                    "; see also vm.max_map_count and vm.overcommit_memory)");
  }
  return words;
}

void throw_system_error(std::string_view what, int code) {
  throw Error(concat(what, ": ", describe_errno(code)));
}

}  // namespace gloo_rocm
