#include "gloo_rocm/reduce/function.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "gloo_rocm/error.h"
#include "support/text.h"

namespace gloo_rocm {

void apply_function(const Reduction::Function& function, DataType type, std::byte* target,
                    std::span<const std::byte* const> sources, std::size_t bytes) try {
  constexpr std::size_t kPiece = 8 << 10;
  alignas(64) std::array<std::byte, kPiece> total;
  alignas(64) std::array<std::byte, kPiece> aligned;
  for (std::size_t offset = 0; offset < bytes; offset += kPiece) {
    const std::size_t size = std::min(bytes - offset, kPiece);
    std::copy_n(sources.front() + offset, size, total.data());
    for (const std::byte* source : sources.subspan(1)) {
      const std::byte* next = source + offset;
      if (reinterpret_cast<std::uintptr_t>(next) % size_of(type) != 0) {
        std::copy_n(next, size, aligned.data());
        next = aligned.data();
      }
      function(total.data(), next, size / size_of(type));
    }
    std::copy_n(total.data(), size, target + offset);
  }
} catch (const std::exception& error) {
  throw Error(concat("the custom operator threw: ", error.what()));
} catch (...) {
  throw Error("the custom operator threw what is not a std::exception");
}

}  // namespace gloo_rocm
