// What the Hip* algorithms share. Their run() sees all work that is queued on the streams, or
// without streams on the default one, and returns once the result is complete.
#pragma once

// HIP 5 and 6 define __noinline__ as nothing, which breaks these two headers of GCC's library. The
// program may use that macro, so it stays. Once the headers have been read without the macro, the
// program can include them at any point.
#pragma push_macro("__noinline__")
#undef __noinline__
#if __cplusplus >= 202002L && __has_include(<format>)
#include <format>
#endif
#if __cplusplus > 202002L && __has_include(<stacktrace>)
#include <stacktrace>
#endif
#pragma pop_macro("__noinline__")

#include <hip/hip_runtime_api.h>

#include <cstddef>
#include <memory>
#include <vector>

#include "gloo/compat/algorithms.h"
#include "gloo/hip_workspace.h"

namespace gloo {

/// One of the four operators that the library has kernels for.
template <class T>
class HipReductionFunction {
 public:
  static const HipReductionFunction* const sum;
  static const HipReductionFunction* const product;
  static const HipReductionFunction* const min;
  static const HipReductionFunction* const max;

  ReductionType type() const { return type_; }

 private:
  constexpr explicit HipReductionFunction(ReductionType kind) : type_(kind) {}

  template <ReductionType Type>
  static const HipReductionFunction instance_;

  ReductionType type_;
};

template <class T>
template <ReductionType Type>
const HipReductionFunction<T> HipReductionFunction<T>::instance_(Type);

template <class T>
const HipReductionFunction<T>* const HipReductionFunction<T>::sum = &instance_<SUM>;
template <class T>
const HipReductionFunction<T>* const HipReductionFunction<T>::product = &instance_<PRODUCT>;
template <class T>
const HipReductionFunction<T>* const HipReductionFunction<T>::min = &instance_<MIN>;
template <class T>
const HipReductionFunction<T>* const HipReductionFunction<T>::max = &instance_<MAX>;

namespace compat {

template <class T>
void set_device_memory(Request& request, const std::vector<T*>& ptrs, int count,
                       const std::vector<hipStream_t>& streams) {
  GLOO_ENFORCE(streams.empty() || streams.size() == ptrs.size(), "There are ", ptrs.size(),
               " pointers, but ", streams.size(), " streams.");
  request.is_on_device = true;
  request.outputs = memory_at(ptrs.data(), ptrs.size(), count);
  for (std::size_t i = 0; i < streams.size(); ++i) request.outputs[i].stream = streams[i];
}

template <class T>
class HipAllreduce : public Repeatable<> {
  static_assert(encoding_of<T>() != Encoding::opaque, "there is no kernel for this element type");

 public:
  HipAllreduce(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs, int count,
               const std::vector<hipStream_t>& streams,
               const HipReductionFunction<T>* fn = HipReductionFunction<T>::sum)
      : Repeatable(Collective::allreduce, context) {
    GLOO_ENFORCE(fn != nullptr, "The reduction function is null.");
    set_device_memory(request_, ptrs, count, streams);
    request_.element = element_of<T>();
    request_.function = request_.element.functions[fn->type() - SUM];
  }
};

}  // namespace compat
}  // namespace gloo
