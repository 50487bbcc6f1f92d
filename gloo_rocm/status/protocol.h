// How a status travels: from each rank to the rank that surveys the group, and from there to a
// program on that rank's host.
//
// Such a program connects to the process's status socket. The process sends a Greeting. The program
// may answer with a StatusRequest, and then gets a message for each group in it: whether the
// process still has that group, and if so a GroupStatus.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "gloo_rocm/status/counters.h"
#include "support/wire.h"

namespace gloo_rocm {

/// The name of each process's abstract Unix socket starts with this.
inline constexpr std::string_view kStatusSocketPrefix = "gloo_rocm.status.";

struct Greeting {
  /// A key for each group of the process. All ranks of a group have the same key.
  std::vector<std::string> groups{};

  /// A sentence for each rank of the process whose job has yet to start.
  std::vector<std::string> starting{};

  void write(WireWriter& writer) const;
  static Greeting read(WireReader& reader);
};

struct StatusRequest {
  std::chrono::milliseconds timeout{};
  std::vector<std::string> groups{};

  void write(WireWriter& writer) const;
  static StatusRequest read(WireReader& reader);
};

// All the readers throw ConnectionError.

void write_report(WireWriter& writer, const RankReport& report);
RankReport read_report(WireReader& reader, int group_size);

void write_group(WireWriter& writer, const GroupStatus& group);
GroupStatus read_group(WireReader& reader);

}  // namespace gloo_rocm
