// Text from anything that can be written to a stream.
#pragma once

#include <initializer_list>
#include <sstream>
#include <string>
#include <vector>

namespace gloo {
namespace compat {

template <class Part>
void write(std::ostream& stream, const Part& part) {
  stream << part;
}

inline void write(std::ostream& stream, const std::stringstream& part) {
  stream << part.str();
}

/// Without the blanks and line ends around it, which a setting often has.
inline std::string trimmed(std::string text) {
  const char* blanks = " \t\r\n";
  text.erase(text.find_last_not_of(blanks) + 1);
  return text.erase(0, text.find_first_not_of(blanks));
}

}  // namespace compat

/// The parts, one after the other.
template <class... Parts>
std::string MakeString(const Parts&... parts) {
  std::ostringstream text;
  static_cast<void>(std::initializer_list<int>{(compat::write(text, parts), 0)...});
  return text.str();
}

/// The items, with `delimiter` between them.
template <class Item>
std::string MakeString(const std::vector<Item>& items, const std::string& delimiter = " ") {
  std::ostringstream text;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) text << delimiter;
    compat::write(text, items[i]);
  }
  return text.str();
}

/// Without this, a literal delimiter would be taken for one of the parts.
template <class Item, std::size_t Size>
std::string MakeString(const std::vector<Item>& items, const char (&delimiter)[Size]) {
  return MakeString(items, std::string(delimiter));
}

}  // namespace gloo
