// Shields a reduction from the calling thread's floating-point mode. Frameworks, and any program
// linked with -ffast-math, switch subnormals off.
#pragma once

#include <cfenv>
#include <cstdint>

#include "gloo_rocm/reduce/arithmetic.h"

namespace gloo_rocm {

/// While it lives: round to nearest even, keep subnormals, trap on nothing.
class StandardFloatMode {
 public:
  GLOO_ROCM_KERNEL_INLINE StandardFloatMode() : must_switch_(!is_standard()) {
    if (!must_switch_) return;
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  GLOO_ROCM_KERNEL_INLINE ~StandardFloatMode() {
    if (must_switch_) std::fesetenv(&saved_);
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;

 private:
  // Switching is slow, so look first where that is cheap.
  GLOO_ROCM_KERNEL_INLINE static bool is_standard() {
#if defined(__x86_64__)
    constexpr unsigned kStatusFlags = 0x3f;
    return (__builtin_ia32_stmxcsr() & ~kStatusFlags) == 0x1f80;
#elif defined(__aarch64__)
    std::uint64_t control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    return control == 0;
#else
    return false;
#endif
  }

  bool must_switch_;
  std::fenv_t saved_;  // Only set, and only read, after a switch.
};

}  // namespace gloo_rocm
