// This process and those that started it, as far as /proc shows them.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

namespace gloo_rocm {

/// How many processes, from this one up through its parents, were started with the values that the
/// variables have now. A process that cannot be read counts as one that was not.
int count_generations(std::initializer_list<const char*> names);

/// The value that a variable had when this process was started; none if that cannot be read.
std::optional<std::string> initial_value(const char* name);

/// The ids of this process's parent, of that one's parent, and so on.
std::vector<int> ancestors();

/// The arguments of a process; none if they cannot be read.
std::vector<std::string> command_line_of(int pid);

}  // namespace gloo_rocm
