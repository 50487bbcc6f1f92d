// From a command line of Gloo's benchmark to the arguments that measure the same here.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "benchmarks/cli/arguments.h"

namespace gloo_rocm::bench {

/// Gloo's part of a command line, as typed.
struct GlooLine {
  std::optional<std::string> benchmark;

  /// By the names in gloo_flags(). A switch has an empty value.
  std::map<std::string_view, std::string> flags;
};

/// Adds what `line` says to `arguments`, which hold the benchmark's own flags. An own flag that
/// `was_given` wins over what the name of the benchmark implies. Throws InvalidArgument.
void translate_gloo_line(const GlooLine& line, const FlagTest& was_given, Arguments& arguments);

}  // namespace gloo_rocm::bench
