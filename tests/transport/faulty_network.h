// A network that fragments, delays and cuts. It takes the place of the C library's calls that move
// bytes, in the whole program and in libuv, so the library needs no hook.
#pragma once

#include <cstdint>
#include <limits>

namespace gloo_rocm {

/// Acts on every TCP socket of the process while it exists. Only one may exist at a time.
///
/// The seed fixes the sequence of faults. Which thread meets each of them is up to the scheduler.
class FaultyNetwork {
 public:
  static constexpr std::uint64_t kNever = std::numeric_limits<std::uint64_t>::max();

  struct Counters {
    std::uint64_t writes = 0;
    std::uint64_t bytes_written = 0;
    std::uint64_t bytes_read = 0;
    bool has_cut = false;
  };

  /// Which socket is shut down, right after a write.
  struct Cut {
    std::uint64_t last_write = kNever;  ///< The socket that makes this write of the process.
    std::uint64_t most_bytes = kNever;  ///< The first socket that has written more than this.
  };

  FaultyNetwork(std::uint64_t seed, Cut cut);
  FaultyNetwork(const FaultyNetwork&) = delete;
  FaultyNetwork& operator=(const FaultyNetwork&) = delete;
  ~FaultyNetwork();

  Counters counters() const;
};

}  // namespace gloo_rocm
