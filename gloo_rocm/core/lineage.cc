#include "gloo_rocm/core/lineage.h"

#include <charconv>

#include "support/hash.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

constexpr std::string_view kShrunk = "/shrunk.";

}  // namespace

Lineage Lineage::of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  if (slash == path.npos || !path.substr(slash).starts_with(kShrunk)) return {path};
  Lineage lineage{path.substr(0, slash)};
  const char* end = path.data() + path.size();
  const char* branch =
      std::from_chars(path.data() + slash + kShrunk.size(), end, lineage.generation).ptr;
  lineage.branch = {branch, end};
  return lineage;
}

std::string Lineage::prefix_of_descendants(std::string_view origin) {
  return concat(origin, kShrunk);
}

std::string Lineage::next_path(std::string_view choice) const {
  return concat(
      prefix_of_descendants(origin), generation + 1,
      choice.empty() ? std::string(branch) : concat(":", fingerprint(concat(branch, choice))));
}

}  // namespace gloo_rocm
