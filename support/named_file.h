// Reads the file that a setting names, with errors that name the setting.
#pragma once

#include <string>

#include "gloo_rocm/error.h"
#include "support/text.h"

namespace gloo_rocm {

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
