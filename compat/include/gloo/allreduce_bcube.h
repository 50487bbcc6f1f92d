// An allreduce in place. Whatever the class is called, the library chooses the algorithm.
#pragma once

#include "gloo/compat/algorithms.h"

namespace gloo {

template <class T>
class AllreduceBcube : public compat::Allreduce<T> {
 public:
  AllreduceBcube(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs, int count,
                 const ReductionFunction<T>* fn = ReductionFunction<T>::sum)
      : compat::Allreduce<T>(context, ptrs, count, fn) {}
};

}  // namespace gloo
