// Streams that libuv reads and writes. What they put on the wire is what TCP streams do.
//
// The loop has no thread: whoever reads a stream turns it once.
#pragma once

#include <memory>

#include "transport/stream.h"

namespace gloo_rocm {

class UvLoop;

std::shared_ptr<UvLoop> make_uv_loop();

std::unique_ptr<Stream> open_uv_stream(const std::shared_ptr<UvLoop>& loop, int peer,
                                       Descriptor socket);

}  // namespace gloo_rocm
