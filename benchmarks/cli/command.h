// What a command line asks for, and which flags go with it.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "support/names.h"

namespace gloo_rocm {

namespace bench {

/// A sweep times every collective at every size, for the table or for --tune.
enum class Command : std::uint8_t { sweep, links, info, status, report };

/// The exit code with which --fail-on-finding reports a finding.
inline constexpr int kExitFinding = 3;

/// The command among the `given` flags. Throws InvalidArgument if there are two commands, or if a
/// flag does not apply to the command.
Command command_of(std::span<const std::string> given);

}  // namespace bench

/// The flag that asks for each command.
template <>
inline constexpr auto kNames<bench::Command> =
    std::to_array<std::string_view>({"", "--links", "--info", "--status", "--report"});

}  // namespace gloo_rocm
