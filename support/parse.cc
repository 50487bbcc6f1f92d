#include "support/parse.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <system_error>

#include "support/deadline.h"
#include "support/descriptor.h"
#include "support/endpoint.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;

constexpr std::string_view kBlanks = " \t\r\n\v\f";

std::string normalize(std::string_view text) {
  text = trim(text);
  if (text.ends_with(',') || text.ends_with(';')) text.remove_suffix(1);
  return to_lower(trim(text));
}

bool is_among(std::string_view word, std::string_view words) {
  const std::vector<std::string_view> all = split(words, " ");
  return std::ranges::find(all, word) != all.end();
}

// 0 for an unknown unit.
double milliseconds_in(std::string_view unit) {
  if (is_among(unit, "ms msec millisecond milliseconds")) return 1;
  if (is_among(unit, "s sec secs second seconds") || unit.empty()) return 1'000;
  if (is_among(unit, "m min mins minute minutes")) return 60'000;
  if (is_among(unit, "h hr hrs hour hours")) return 3'600'000;
  return 0;
}

// Takes digits and one decimal point off the front of `text`. strtod would follow the locale.
double take_number(std::string_view& text) {
  const auto at_digit = [&text] { return !text.empty() && text[0] >= '0' && text[0] <= '9'; };
  double number = 0;
  if (text.starts_with('+')) text.remove_prefix(1);
  for (; at_digit(); text.remove_prefix(1)) number = number * 10 + (text[0] - '0');
  if (!text.starts_with('.')) return number;
  text.remove_prefix(1);
  for (double place = 0.1; at_digit(); text.remove_prefix(1), place /= 10) {
    number += place * (text[0] - '0');
  }
  return number;
}

}  // namespace

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find_first_of(separators, start), text.size());
    const std::string_view piece = trim(text.substr(start, end - start));
    if (!piece.empty()) pieces.push_back(piece);
  }
  return pieces;
}

std::optional<std::int64_t> to_integer(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::uint16_t to_port(std::string_view text) {
  const std::int64_t port = to_integer(text).value_or(0);
  return static_cast<std::uint16_t>(port < 1 || port > 65535 ? 0 : port);
}

std::optional<std::string> to_host(std::string_view text) {
  text = trim(text);
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  if (Endpoint::parse(std::string(text), 0)) return std::string(text);
  std::string name = normalize(text);
  constexpr std::string_view kNameLetters = "abcdefghijklmnopqrstuvwxyz0123456789.-_";
  if (name.empty() || name.find_first_not_of(kNameLetters) != name.npos) return std::nullopt;
  return name;
}

std::optional<std::string> read_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || trim(value).empty()) return std::nullopt;
  return std::string(trim(value));
}

void refuse(std::string_view setting, std::string_view text, std::string_view expected) {
  throw InvalidArgument(
      concat(setting, "=", trim(text), " is not valid: expected ", expected, "."));
}

int parse_integer(std::string_view setting, std::string_view text, int least, int most) {
  const std::optional<std::int64_t> value = to_integer(normalize(text));
  if (value && *value >= least && *value <= most) return static_cast<int>(*value);
  refuse(setting, text, concat("a whole number from ", least, " to ", most));
}

bool parse_boolean(std::string_view setting, std::string_view text) {
  if (is_among(normalize(text), "1 true yes on y t")) return true;
  if (is_among(normalize(text), "0 false no off n f")) return false;
  refuse(setting, text, "1, true, yes or on, or else 0, false, no or off");
}

milliseconds parse_duration(std::string_view setting, std::string_view text) {
  const std::string clean = normalize(text);
  std::string_view rest = clean;
  const double number = take_number(rest);
  const double unit = milliseconds_in(trim(rest));
  if (number == 0 || unit == 0) {
    refuse(setting, text, "a time above zero, such as 500ms, 30s, 10m, 1h or a number of seconds");
  }
  if (number * unit >= static_cast<double>(milliseconds::max().count())) return milliseconds::max();
  return std::max(milliseconds(std::llround(number * unit)), milliseconds(1));
}

std::size_t parse_choice(std::string_view setting, std::string_view text,
                         std::span<const std::string_view> names) {
  std::string name = normalize(text);
  std::ranges::replace(name, '-', '_');
  const auto found = std::ranges::find(names, std::string_view(name));
  if (found == names.end()) refuse(setting, text, concat("one of ", join(names, ", ")));
  return static_cast<std::size_t>(found - names.begin());
}

std::string NamedFile::read() const {
  // A bundle of all public CAs takes a few hundred KiB.
  constexpr std::size_t kLongest = 16 << 20;
  constexpr std::chrono::seconds kTimeForAPipe(60);

  // Opening a pipe that nobody writes to would otherwise wait for ever.
  const Descriptor opened(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!opened) reject("cannot be read: ", describe_errno(errno));
  const Deadline deadline = Deadline::after(kTimeForAPipe);
  std::string text;
  std::array<char, 4096> chunk{};
  while (const ssize_t count = ::read(opened.get(), chunk.data(), chunk.size())) {
    if (count < 0 && !is_transient(errno)) reject("cannot be read: ", describe_errno(errno));
    if (pollfd more{opened.get(), POLLIN, 0}; count < 0 && !wait_for({&more, 1}, deadline)) {
      reject("is a pipe that has not ended after ", describe(kTimeForAPipe));
    }
    if (count > 0) text.append(chunk.data(), static_cast<std::size_t>(count));
    if (text.size() > kLongest) reject("is longer than the limit of 16 MiB");
  }
  return text;
}

}  // namespace gloo_rocm
