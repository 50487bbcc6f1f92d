#include "benchmarks/links/tcp_counters.h"

#include <fstream>
#include <map>
#include <string>

#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

// Each protocol has a line of names and a line of values. A key is like "Tcp:OutSegs".
std::map<std::string, std::int64_t> read_counter_table(std::istream& file) {
  std::map<std::string, std::int64_t> counters;
  for (std::string first, second; std::getline(file, first) && std::getline(file, second);) {
    const std::vector<std::string_view> names = split(first, " ");
    const std::vector<std::string_view> values = split(second, " ");
    for (std::size_t i = 1; i < names.size() && i < values.size(); ++i) {
      counters[concat(names.front(), names[i])] = to_integer(values[i]).value_or(0);
    }
  }
  return counters;
}

}  // namespace

TcpCounters parse_tcp_counters(std::istream& snmp, std::istream& netstat) {
  auto basic = read_counter_table(snmp);
  auto extended = read_counter_table(netstat);
  return {.sent = basic["Tcp:OutSegs"],
          .lost = basic["Tcp:RetransSegs"] - extended["TcpExt:TCPDSACKRecvSegs"]};
}

TcpCounters read_tcp_counters() {
  std::ifstream snmp("/proc/self/net/snmp");
  std::ifstream netstat("/proc/self/net/netstat");
  return parse_tcp_counters(snmp, netstat);
}

}  // namespace gloo_rocm::bench
