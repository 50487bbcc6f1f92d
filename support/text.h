// Putting messages together, whatever the program's locale.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

namespace gloo_rocm {

/// Joins strings and integers.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  const auto append = [&text]<class Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part> && !std::is_same_v<Part, char>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

/// Joins `describe(item)` for all items, with `separator` between them.
template <class Items, class Describe>
std::string join(const Items& items, std::string_view separator, Describe describe) {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += before;
    text += describe(item);
    before = separator;
  }
  return text;
}

/// Joins strings, with `separator` between them.
template <class Items>
std::string join(const Items& items, std::string_view separator) {
  return join(items, separator, [](const auto& item) { return item; });
}

/// Two hexadecimal digits for each byte.
inline std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  return join(bytes, "",
              [&](unsigned char byte) { return concat(kDigits[byte / 16], kDigits[byte % 16]); });
}

}  // namespace gloo_rocm
