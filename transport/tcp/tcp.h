// The TCP transport: a stream that is just its socket.
#pragma once

#include "transport/provider.h"

namespace gloo_rocm {

std::unique_ptr<LinkProvider> make_tcp_provider(int group_size);

}  // namespace gloo_rocm
