// What a group's path says about the shrinks that have led to the group. A shrink replaces the last
// part of the path instead of adding to it, so that paths stay short however often a group shrinks:
// "/2:0" is followed by "/2:0/shrunk.1" and "/2:0/shrunk.2".
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gloo_rocm {

struct Lineage {
  std::string_view origin;       ///< The path of the group that was shrunk first.
  std::uint64_t generation = 0;  ///< How many shrinks there have been since.

  /// Tells apart groups of one generation, of which only shrink_to() can make several.
  std::string_view branch{};

  /// The result points into `path`.
  static Lineage of(std::string_view path);

  static std::string prefix_of_descendants(std::string_view origin);

  /// The path of the next generation. `choice` is empty if the ranks have agreed on its members.
  std::string next_path(std::string_view choice) const;
};

}  // namespace gloo_rocm
