// The values of flags as people type them: sizes, and the names of collectives, types and
// operators. K, KB and KiB all mean 1024 bytes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gloo_rocm::bench {

/// The bytes in a list of sizes ("8, 4K, 1.5 MiB") and ranges ("8:64M" doubles, "8:64M:8" has its
/// own factor). Throws InvalidArgument, also if the list is empty.
std::vector<std::uint64_t> parse_sizes(std::string_view text);

/// The exact size, in the largest unit that divides it: "4 KiB", "4100 B".
std::string format_size(std::uint64_t bytes);

/// `name` in lower case, without '-', '_', and blanks or separators around it.
std::string normalize_name(std::string_view name);

/// The enumerator that `text` names, by its own name or a common alias. Letter case, '-' and
/// '_' do not count. Throws InvalidArgument, naming `flag`. The template is defined for the
/// enumerations that flags take.
template <class Enum>
Enum parse_name(std::string_view flag, std::string_view text);

}  // namespace gloo_rocm::bench
