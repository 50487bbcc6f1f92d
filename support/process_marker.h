// An abstract Unix socket with a random name, by which the processes of a host see each other.
//
// Nothing else shows who shares a host: clones of a virtual machine have the same boot id, and
// containers have the same process ids. But an abstract name exists in just one network namespace
// of one kernel, whatever other namespaces divide it, and only for as long as its socket is open.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/descriptor.h"

namespace gloo_rocm {

/// Get it from per_process(). Thread-safe.
class ProcessMarker {
 public:
  /// Binds the socket and then lists the others. So of any two markers that are on one host at the
  /// same time, at least one has seen the other.
  ProcessMarker();

  /// Random, so it tells this process from all others.
  std::uint64_t id() const { return id_; }

  /// The ids of the markers that the host had when this one was made, its own included. Empty if a
  /// sandbox forbids the socket or the list.
  const std::vector<std::uint64_t>& seen() const { return seen_; }

  /// Whether the calling thread is in the network namespace of the marker.
  bool is_on_host_of_this_thread() const;

  /// Whether the kernel says that this host has no marker with that id now. It does not block, and
  /// wakes nobody.
  bool is_absent(std::uint64_t id) const;

 private:
  const std::uint64_t id_;
  const std::string host_;
  const Descriptor socket_;
  std::vector<std::uint64_t> seen_;
};

}  // namespace gloo_rocm
