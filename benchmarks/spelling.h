// The names of collectives, types and operators as people type them.
#pragma once

#include <string>
#include <string_view>

namespace gloo_rocm::bench {

/// `name` in lower case, without '-', '_', and blanks or separators around it.
std::string bare_name(std::string_view name);

/// The enumerator that `text` names, by its own name or a usual other one. Letter case, '-' and
/// '_' do not count. Throws InvalidArgument, naming `flag`. It is defined for the enumerations that
/// flags take.
template <class Enum>
Enum parse_name(std::string_view flag, std::string_view text);

}  // namespace gloo_rocm::bench
