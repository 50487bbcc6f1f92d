// Macros with which a program writes to stderr, at the levels that GLOO_LOG_LEVEL lets through:
// ERROR, WARN (the default), INFO or DEBUG. The library itself never uses them.
#pragma once

#include <cstdlib>
#include <iostream>
#include <string>

#include "gloo/common/string.h"

namespace gloo {
namespace compat {

/// From 0, for errors only, to 3.
inline int verbosity() {
  static const int level = [] {
    const char* variable = std::getenv("GLOO_LOG_LEVEL");
    const std::string name = variable != nullptr ? variable : "";
    return name == "ERROR" ? 0 : name == "INFO" ? 2 : name == "DEBUG" ? 3 : 1;
  }();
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
