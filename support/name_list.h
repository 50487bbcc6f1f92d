// The lists with which a setting picks network interfaces or cards, such as "eth,^eth2".
#pragma once

#include <algorithm>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "support/parse.h"

namespace gloo_rocm {

/// It refers to the text that it was made from.
struct NameList {
  struct Entry {
    std::string_view text;  ///< Without its ^, so it may be empty.
    bool excludes;
  };

  explicit NameList(std::string_view list) : starts_with_all(trim(list).starts_with('^')) {
    for (const std::string_view entry :
         split(trim(list).substr(starts_with_all ? 1 : 0), ",; \t")) {
      const bool is_marked = entry.starts_with('^');
      entries.push_back({entry.substr(is_marked ? 1 : 0), is_marked || starts_with_all});
    }
  }

  /// The list begins with ^, so it picks all that its entries do not match.
  bool starts_with_all;
  std::vector<Entry> entries;
};

/// The items that `name` matches. An exact name wins over a name in another letter case, and that
/// over a prefix, so eth1 does not pick eth10. After a leading =, no prefix matches.
template <class Item>
std::vector<Item> match_name(std::string_view name, const std::vector<Item>& available) {
  const bool is_whole = name.starts_with('=');
  if (is_whole) name.remove_prefix(1);
  const std::string lower = to_lower(name);
  std::vector<Item> found;
  const auto try_to_find = [&](auto matches) {
    std::ranges::copy_if(available, std::back_inserter(found), matches, &Item::name);
    return !found.empty();
  };
  if (!try_to_find([&](const std::string& each) { return each == name; }) &&
      !try_to_find([&](const std::string& each) { return to_lower(each) == lower; }) && !is_whole)
    try_to_find([&](const std::string& each) { return to_lower(each).starts_with(lower); });
  return found;
}

}  // namespace gloo_rocm
