// Reading settings as people type them, whatever the program's locale.
//
// The parse_ functions ignore letter case, blanks around the value and a comma or semicolon after
// it. They throw InvalidArgument, naming `setting`, its value and what is accepted.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gloo_rocm/error.h"
#include "support/names.h"
#include "support/text.h"

namespace gloo_rocm {

/// `text` without the spaces, tabs and line ends around it.
std::string_view trim(std::string_view text);

/// `text` with its ASCII letters in lower case.
std::string to_lower(std::string_view text);

/// The pieces of `text` between any of `separators`, trimmed. Empty pieces are left out.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

/// A decimal integer; nothing if `text` is not one.
std::optional<std::int64_t> to_integer(std::string_view text);

/// A port from 1 to 65535; 0 if `text` is not one.
std::uint16_t to_port(std::string_view text);

/// A host name or numeric address, without the brackets that IPv6 may have; nothing if `text` is
/// neither.
std::optional<std::string> to_host(std::string_view text);

/// An environment variable, trimmed; nothing if it is unset or blank.
std::optional<std::string> read_variable(const char* name);

/// Throws InvalidArgument("`setting`=`text` is not valid: expected `expected`.").
[[noreturn]] void refuse(std::string_view setting, std::string_view text,
                         std::string_view expected);

/// An integer from `least` to `most`.
int parse_integer(std::string_view setting, std::string_view text, int least, int most);

/// 1, true, yes or on; 0, false, no or off.
bool parse_boolean(std::string_view setting, std::string_view text);

/// "500ms", "1.5s", "10 min", "1h", or a bare number of seconds. The result is at least 1 ms, and
/// milliseconds::max() if it is too long to count. Zero is refused.
std::chrono::milliseconds parse_duration(std::string_view setting, std::string_view text);

/// The index of `text` among `names`. A '-' stands for '_'.
std::size_t parse_choice(std::string_view setting, std::string_view text,
                         std::span<const std::string_view> names);

/// The enumerator that `text` names.
template <class Enum>
Enum parse_enum(std::string_view setting, std::string_view text) {
  return static_cast<Enum>(parse_choice(setting, text, kNames<Enum>));
}

/// The file that a setting names.
struct NamedFile {
  std::string setting;
  std::string path;

  /// The contents, at most 16 MiB. A pipe must end within a minute. Throws as reject() does.
  std::string read() const;

  /// Throws InvalidArgument("`setting`=`path` `predicate`.").
  template <class... Parts>
  [[noreturn]] void reject(const Parts&... predicate) const {
    throw InvalidArgument(concat(setting, "=", path, " ", predicate..., "."));
  }
};

}  // namespace gloo_rocm
