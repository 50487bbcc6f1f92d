// libfabric, loaded on first use. Linking it would slow the start of every program, and the
// libraries that it depends on install signal handlers as they load.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <array>
#include <csignal>
#include <string>
#include <string_view>

namespace gloo_rocm {

/// The functions that libfabric exports. The rest of its API is inline, and calls through objects.
struct Libfabric {
  decltype(&fi_version) version;
  decltype(&fi_getinfo) getinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_fabric) fabric;
  decltype(&fi_strerror) strerror;
};

/// Throws Error if the library cannot be loaded. It is never unloaded.
const Libfabric& libfabric();

/// libfabric's words for an error, and the limit to raise if it has run out of descriptors.
std::string describe_fabric_error(int code);

/// Throws Error("cannot `action`: <describe_fabric_error()>") if `status` is negative.
void check_fabric(int status, std::string_view action);

/// At its end, removes the signal handlers that libfabric and its dependencies have installed
/// during its life. A handler that the program has installed meanwhile stays.
class KeptSignalHandlers {
 public:
  KeptSignalHandlers();
  KeptSignalHandlers(const KeptSignalHandlers&) = delete;
  KeptSignalHandlers& operator=(const KeptSignalHandlers&) = delete;
  ~KeptSignalHandlers();

 private:
  std::array<struct sigaction, NSIG> before_{};
};

}  // namespace gloo_rocm
