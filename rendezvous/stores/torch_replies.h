// The replies of PyTorch's TCPStore. Each function throws ConnectionError if no such reply comes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "rendezvous/stores/remote_store.h"

namespace gloo_rocm::torch_store {

inline constexpr std::size_t kLargestValue = std::size_t{8} << 20;  // The libuv server's limit.

std::uint64_t receive_count(StoreLine line, std::uint64_t most = UINT32_MAX);

/// Whether the key that was asked about is there.
bool receive_check(StoreLine line);

std::string receive_value(StoreLine line);

}  // namespace gloo_rocm::torch_store
