// Buffer sizes as people write them. K, KB and KiB all mean 1024 bytes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gloo_rocm::bench {

/// The bytes in a list of sizes ("8, 4K, 1.5 MiB") and ranges ("8:64M" doubles, "8:64M:8" has its
/// own factor). Throws InvalidArgument, also if the list is empty.
std::vector<std::uint64_t> parse_sizes(std::string_view text);

/// Exact, in the largest unit that divides it: "4 KiB", "4100 B".
std::string format_size(std::uint64_t bytes);

}  // namespace gloo_rocm::bench
