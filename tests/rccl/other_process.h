// The test program once more, as a rank that can be killed or as the maker of an ID. It is started
// afresh, because neither a GPU's runtime nor the fake runtime survives a fork.
#pragma once

#include <sys/types.h>

#include <string>

#include "rccl/include/rccl/rccl.h"

namespace gloo_rocm {

class OtherProcess {
 public:
  /// The process makes an ID. With a `size`, it then joins that group as its last rank. It makes no
  /// call after that.
  explicit OtherProcess(int size = 0);
  OtherProcess(const OtherProcess&) = delete;
  OtherProcess& operator=(const OtherProcess&) = delete;
  ~OtherProcess();

  const ncclUniqueId& id() const { return id_; }

  /// What errors say about the process.
  std::string pid_in_words() const { return "pid " + std::to_string(pid_); }

  /// Waits until its ncclCommInitRank has returned.
  void await_start() const;

  void kill();

  /// The first argument of such a process. The second is the size.
  static constexpr const char* kFlag = "--other-process";

  /// The main() of such a process.
  static int run(int size);

 private:
  pid_t pid_ = 0;
  bool is_alive_ = true;
  int socket_ = -1;
  ncclUniqueId id_{};
};

}  // namespace gloo_rocm
