// The kernel's count of the TCP segments that a host has sent and lost.
#pragma once

#include <cstdint>
#include <istream>

namespace gloo_rocm::bench {

struct TcpCounters {
  std::int64_t sent = 0;

  /// Segments that were sent again, less those that the receiver then reported as duplicates.
  std::int64_t lost = 0;
};

/// Reads the text of /proc/net/snmp and /proc/net/netstat. A missing counter counts as 0.
TcpCounters parse_tcp_counters(std::istream& snmp, std::istream& netstat);

/// The totals of all connections in this network namespace.
TcpCounters read_tcp_counters();

}  // namespace gloo_rocm::bench
