#include "tests/rccl/other_process.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>
#include <utility>

#include "tests/rccl/test_rank.h"

namespace gloo_rocm {

// The process has its end of the socket as its standard input.
OtherProcess::OtherProcess(int size) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw std::system_error(errno, std::generic_category(), "socketpair");
  socket_ = ends[0];
  std::array<std::string, 3> words{"/proc/self/exe", kFlag, std::to_string(size)};
  const std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  const int error =
      ::posix_spawn(&pid_, arguments[0], &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  ::close(ends[1]);
  if (error != 0) throw std::system_error(error, std::generic_category(), "posix_spawn");
  EXPECT_EQ(::recv(socket_, &id_, sizeof id_, MSG_WAITALL), NCCL_UNIQUE_ID_BYTES);
}

OtherProcess::~OtherProcess() {
  kill();
  ::close(socket_);
}

void OtherProcess::await_start() const {
  char mark = 0;
  EXPECT_EQ(::recv(socket_, &mark, 1, 0), 1);
}

void OtherProcess::kill() {
  if (!std::exchange(is_alive_, false)) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

// The last receive ends when the test's process does.
int OtherProcess::run(int size) {
  const ncclUniqueId id = new_id();
  ::send(STDIN_FILENO, &id, sizeof id, 0);
  char mark = 0;
  if (size > 0) {
    platform::set_up(platform::machines().front());
    platform::use_gpu(platform::gpu_of(size - 1));
    ncclComm_t comm = nullptr;
    if (ncclCommInitRank(&comm, size, id, size - 1) != ncclSuccess) return 1;
    ::send(STDIN_FILENO, &mark, 1, 0);
  }
  ::recv(STDIN_FILENO, &mark, 1, 0);
  return 0;
}

}  // namespace gloo_rocm
