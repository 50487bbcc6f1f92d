// How figures, counts and hosts are written for people.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

#include "support/text.h"

namespace gloo_rocm::bench {

inline std::string decimal(double value, int places) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.*f", places, value);
  return text.data();
}

/// This many `digits`, but all before the point, and at most nine after it: 0.012, 2.1, 340.
inline std::string significant(double value, int digits) {
  if (value <= 0) return "0";
  // The factor moves 9.996, which rounds to 10.0, into the next decade.
  const double decade = std::floor(std::log10(value * (1 + (0.5 / std::pow(10, digits)))));
  return decimal(value, static_cast<int>(std::clamp(digits - 1 - decade, 0.0, 9.0)));
}

/// "1 rank", "2 ranks".
inline std::string counted(std::int64_t count, std::string_view noun) {
  return concat(count, ' ', noun, count == 1 ? "" : "s");
}

/// A host may have any name. A '?' stands for each byte that is not printable ASCII, so that a name
/// can neither break a line nor steer a terminal, and takes as many columns as it has bytes.
inline std::string printable(std::string name) {
  std::ranges::replace_if(name, [](unsigned char byte) { return byte < ' ' || byte > '~'; }, '?');
  return name;
}

/// "rank 3 (node1)".
inline std::string describe_rank(int rank, const std::string& host) {
  return concat("rank ", rank, " (", printable(host), ')');
}

}  // namespace gloo_rocm::bench
