#include "support/process_marker.h"

#include <sys/socket.h>

#include <algorithm>
#include <optional>

#include "support/endpoint.h"
#include "support/host.h"
#include "support/parse.h"

namespace gloo_rocm {
namespace {

constexpr std::string_view kMarkerPrefix = "gloo_rocm.process.";

// The list must fit into a rank's first message.
constexpr std::size_t kMostMarkers = 4096;

// A double holds such an id exactly.
std::uint64_t new_marker_id() {
  return std::stoull(random_hex(8), nullptr, 16) >> 11;
}

Endpoint address_of_marker(std::uint64_t id) {
  return Endpoint::local(concat(kMarkerPrefix, id));
}

Descriptor open_datagram_socket() {
  Descriptor socket =
      Descriptor::uninherited([] { return ::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0); });
  if (!socket && (errno == EMFILE || errno == ENFILE)) throw_system_error("cannot open a socket");
  return socket;
}

std::vector<std::uint64_t> list_markers() {
  std::vector<std::uint64_t> ids;
  for (const std::string& name : Endpoint::list_local(kMarkerPrefix)) {
    if (const std::optional<std::int64_t> id = to_integer(name); id && ids.size() < kMostMarkers)
      ids.push_back(static_cast<std::uint64_t>(*id));
  }
  return ids;
}

}  // namespace

ProcessMarker::ProcessMarker()
    : id_(new_marker_id()), host_(host_identity()), socket_(open_datagram_socket()) {
  const Endpoint address = address_of_marker(id_);
  if (::bind(socket_.get(), address.address(), address.length()) != 0) return;
  ::shutdown(socket_.get(), SHUT_RD);  // Nobody can fill it with datagrams.
  seen_ = list_markers();
  if (std::ranges::find(seen_, id_) == seen_.end()) seen_.clear();
}

bool ProcessMarker::is_on_host_of_this_thread() const {
  return host_ == host_identity();
}

// Connecting a datagram socket only looks up the name, in the namespace of that socket. Any other
// error, such as the EPERM of a marker that is itself connected, shows no absence.
bool ProcessMarker::is_absent(std::uint64_t id) const {
  const Endpoint address = address_of_marker(id);
  return ::connect(socket_.get(), address.address(), address.length()) != 0 &&
         errno == ECONNREFUSED;
}

}  // namespace gloo_rocm
