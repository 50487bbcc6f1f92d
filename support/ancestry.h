// This process and those that started it, as far as /proc shows them.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

namespace gloo_rocm {

/// Where some environment variables got the values that they have now.
struct Inheritance {
  /// How many processes, from this one up through its parents, were started with these values. A
  /// process that cannot be read counts as one that was not.
  int generations = 0;

  /// The first process that was not, which has therefore set them; 0 if it is out of sight.
  int origin = 0;
};

Inheritance trace_variables(std::initializer_list<const char*> names);

/// The arguments of a process; none if they cannot be read.
std::vector<std::string> command_line_of(int pid);

}  // namespace gloo_rocm
