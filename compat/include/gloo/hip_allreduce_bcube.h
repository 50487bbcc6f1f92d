// An allreduce in place on GPUs. Whatever the class is called, the library chooses the algorithm.
#pragma once

#include "gloo/hip.h"

namespace gloo {

template <class T, class Workspace = HipHostWorkspace<T>>
class HipAllreduceBcube : public compat::HipAllreduce<T> {
 public:
  HipAllreduceBcube(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs, int count,
                    const std::vector<hipStream_t>& streams = {},
                    const HipReductionFunction<T>* fn = HipReductionFunction<T>::sum)
      : compat::HipAllreduce<T>(context, ptrs, count, streams, fn) {}
};

}  // namespace gloo
