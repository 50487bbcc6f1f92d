// A sum in place on GPUs. Whatever the class is called, the library chooses the algorithm.
#pragma once

#include "gloo/hip.h"

namespace gloo {

template <class T, class Workspace = HipHostWorkspace<T>>
class HipAllreduceHalvingDoublingPipelined : public compat::HipAllreduce<T> {
 public:
  HipAllreduceHalvingDoublingPipelined(const std::shared_ptr<Context>& context,
                                       const std::vector<T*>& ptrs, int count,
                                       const std::vector<hipStream_t>& streams = {})
      : compat::HipAllreduce<T>(context, ptrs, count, streams) {}
};

}  // namespace gloo
