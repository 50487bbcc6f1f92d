// A stream that is just its socket.
#pragma once

#include "transport/stream.h"

namespace gloo_rocm {

class TcpStream final : public Stream {
 public:
  using Stream::Stream;

  std::size_t write(Pieces from) override;
  std::size_t read(Pieces to) override;
};

}  // namespace gloo_rocm
