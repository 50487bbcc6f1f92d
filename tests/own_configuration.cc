// Keeps a test program from making a key file in the home directory of whoever runs it.

#include <cstdlib>

namespace {

[[maybe_unused]] const int outcome = ::setenv("XDG_CONFIG_HOME", CONFIGURATION_DIRECTORY, 1);

}  // namespace
