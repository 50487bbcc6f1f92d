// Macros with which a program writes to stderr, at the levels that GLOO_LOG_LEVEL lets through:
// ERROR, WARN (the default), INFO or DEBUG. The library itself never uses them.
#pragma once

#include <strings.h>

#include <cstdlib>
#include <iostream>
#include <string>

#include "gloo/common/string.h"

namespace gloo {
namespace compat {

/// From 0, for errors only, to 3.
inline int verbosity_of(const char* level) {
  const std::string name = trimmed(level != nullptr ? level : "");
  const auto is = [&name](const char* known) { return ::strcasecmp(name.c_str(), known) == 0; };
  return is("ERROR") ? 0 : is("INFO") ? 2 : is("DEBUG") ? 3 : 1;
}

inline int verbosity() {
  static const int level = verbosity_of(std::getenv("GLOO_LOG_LEVEL"));
  return level;
}

}  // namespace compat
}  // namespace gloo

#define GLOO_COMPAT_LOG(level, name, ...)                                                       \
  do {                                                                                          \
    if (::gloo::compat::verbosity() >= (level))                                                 \
      ::std::cerr << ::gloo::MakeString("[" __FILE__ ":", __LINE__, "] " name " ", __VA_ARGS__, \
                                        "\n");                                                  \
  } while (false)

#define GLOO_ERROR(...) GLOO_COMPAT_LOG(0, "ERROR", __VA_ARGS__)
#define GLOO_WARN(...) GLOO_COMPAT_LOG(1, "WARN", __VA_ARGS__)
#define GLOO_INFO(...) GLOO_COMPAT_LOG(2, "INFO", __VA_ARGS__)
#define GLOO_DEBUG(...) GLOO_COMPAT_LOG(3, "DEBUG", __VA_ARGS__)
