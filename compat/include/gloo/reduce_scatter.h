// Reduces the buffers of all ranks, and leaves each rank's share at the start of its own.
#pragma once

#include "gloo/compat/algorithms.h"

namespace gloo {

template <class T>
class ReduceScatterHalvingDoubling : public compat::Repeatable<> {
 public:
  ReduceScatterHalvingDoubling(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs,
                               int count, const std::vector<int>& recvElems,
                               const ReductionFunction<T>* fn = ReductionFunction<T>::sum)
      : Repeatable(compat::Collective::reduce_scatter, context) {
    request_.outputs = compat::memory_at(ptrs.data(), ptrs.size(), count);
    request_.output_shares = compat::bytes_of_each<T>(recvElems);
    compat::set_reduction(request_, fn);
  }
};

}  // namespace gloo
