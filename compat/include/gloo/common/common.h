// gloo::make_unique. Build systems also look for this file to find the headers.
#pragma once

#include <memory>

namespace gloo {

using std::make_unique;  // NOLINT(misc-unused-using-decls)

}  // namespace gloo
