#include "benchmarks/cli/command.h"

#include <algorithm>
#include <vector>

#include "gloo_rocm/error.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

// The flags that only some commands take. A sweep takes all other flags.
constexpr std::string_view kNotForSweeps = "--fail-on-finding --prometheus";

std::string_view own_flags(Command command) {
  switch (command) {
    case Command::sweep: break;
    case Command::links:
      return "--ranks --as-threads --no-bind --transport --store --timeout --memory --sizes --time "
             "--no-check --json --fail-on-finding";
    case Command::info: return "--json --fail-on-finding";
    case Command::status: return "--timeout --json --prometheus --fail-on-finding";
    case Command::report: break;
  }
  return "";
}

bool is_listed(std::string_view flag, std::string_view flags) {
  return std::ranges::count(split(flags, " "), flag) > 0;
}

// --info may be added to the command line of a sweep that misbehaves, and then ignores its flags.
bool takes_flag(Command command, std::string_view flag) {
  if (flag == name_of(command) || is_listed(flag, own_flags(command))) return true;
  return (command == Command::sweep || command == Command::info) && !is_listed(flag, kNotForSweeps);
}

[[noreturn]] void refuse_flag(Command command, std::string_view flag) {
  if (command != Command::sweep) {
    const std::string own = join(split(own_flags(command), " "), ", ");
    throw InvalidArgument(concat(flag, " does not apply to ", name_of(command), ", which takes ",
                                 own.empty() ? "no other flag" : own, '.'));
  }
  std::vector<Command> takers;
  std::ranges::copy_if(enumerators<Command>(), std::back_inserter(takers),
                       [flag](Command each) { return takes_flag(each, flag); });
  throw InvalidArgument(concat(flag, " is for ", join(takers, " or ", name_of<Command>), '.'));
}

}  // namespace

Command command_of(std::span<const std::string> given) {
  Command command = Command::sweep;
  for (const Command each : enumerators<Command>()) {
    if (std::ranges::count(given, name_of(each)) == 0) continue;
    if (command != Command::sweep) {
      throw InvalidArgument(concat(name_of(command), " excludes ", name_of(each), '.'));
    }
    command = each;
  }
  for (const std::string& flag : given) {
    if (!takes_flag(command, flag)) refuse_flag(command, flag);
  }
  return command;
}

}  // namespace gloo_rocm::bench
