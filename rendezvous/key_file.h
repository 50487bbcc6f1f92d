// The user's own random key, in a file that nobody else can read.
#pragma once

#include <string>

namespace gloo_rocm {

/// How every message about a missing or wrong key ends.
inline constexpr const char* kOtherWaysToAdmit =
#if GLOO_ROCM_HAS_TLS
    "give all ranks the same GLOO_ROCM_SECRET, or "
#endif
    "set GLOO_ROCM_TRUST_NETWORK=1 on all ranks to admit whoever reaches the port.";

/// gloo_rocm/key in the user's configuration directory. Throws InvalidArgument if there is none.
std::string key_file_path();

/// The key in that file, which is made if it is missing. All who do so at once get the same key.
/// Throws InvalidArgument if the file cannot be made, holds no key, or is open to other users.
std::string read_or_create_key_file(const std::string& path);

}  // namespace gloo_rocm
