#include "gloo/types.h"
#include "gloo_rocm/float16.h"

namespace gloo::compat {

std::uint16_t narrow_to_half(float value) noexcept {
  return gloo_rocm::Float16(value).bits();
}

float widen_half(std::uint16_t bits) noexcept {
  return gloo_rocm::Float16::from_bits(bits);
}

}  // namespace gloo::compat
