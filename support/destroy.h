// A deleter for std::unique_ptr that calls a C library's function.
#pragma once

namespace gloo_rocm {

/// Calls `destroy`, and ignores its result.
template <auto destroy>
struct Destroy {
  template <class Handle>
  void operator()(Handle handle) const {
    static_cast<void>(destroy(handle));
  }
};

}  // namespace gloo_rocm
