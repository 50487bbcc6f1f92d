// The flags of Gloo's benchmark, and the ways in which its getopt_long lets them be written.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gloo_rocm::bench {

struct GlooFlag {
  std::string_view name;
  std::string_view value;  ///< What --help calls the value; empty for a switch.
  std::string_view help;

  /// The benchmark's own flag for the same thing, or null.
  const char* counterpart = nullptr;

  char letter = '\0';
};

/// Every flag of Gloo's. --transport is its own counterpart.
std::span<const GlooFlag> gloo_flags();

/// `words` with each of Gloo's flags under its full name, and apart from its value. A flag that
/// `is_own` is never taken for an abbreviation.
std::vector<std::string> expand_gloo_flags(std::span<const char* const> words,
                                           const std::function<bool(const std::string&)>& is_own);

}  // namespace gloo_rocm::bench
