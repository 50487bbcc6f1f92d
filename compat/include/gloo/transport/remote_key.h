// The handle for one-sided access to a peer's memory. No device here makes one, but programs that
// also run over ibverbs name the type.
#pragma once

#include <cstddef>
#include <string>

#include "gloo/common/error.h"

namespace gloo {
namespace transport {

class RemoteKey {
 public:
  RemoteKey(int owner, std::size_t bytes) : rank(owner), size(bytes) {}
  virtual ~RemoteKey() = default;

  virtual std::string serialize() const = 0;

  const int rank;
  const std::size_t size;
};

}  // namespace transport

namespace compat {

[[noreturn]] inline void refuse_remote_access() {
  throw InvalidOperationException(
      "gloo_rocm has no remote keys: no card may reach a program's memory");
}

}  // namespace compat
}  // namespace gloo
