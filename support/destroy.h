// A std::unique_ptr that frees its object with a C library's function.
#pragma once

#include <memory>

namespace gloo_rocm {

/// Calls `destroy`, and ignores its result.
template <auto destroy>
struct Destroy {
  template <class Handle>
  void operator()(Handle handle) const {
    static_cast<void>(destroy(handle));
  }
};

template <class Object, auto destroy>
using Owned = std::unique_ptr<Object, Destroy<destroy>>;

}  // namespace gloo_rocm
