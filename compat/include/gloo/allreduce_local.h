// Reduces the buffers of one rank into all of them, without communicating.
#pragma once

#include "gloo/compat/algorithms.h"

namespace gloo {

template <class T>
class AllreduceLocal : public Algorithm {
 public:
  AllreduceLocal(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs, int count,
                 const ReductionFunction<T>* fn = ReductionFunction<T>::sum)
      : Algorithm(context), request_(compat::Collective::allreduce, context) {
    request_.outputs = compat::memory_at(ptrs.data(), ptrs.size(), count);
    compat::set_reduction(request_, fn);
  }

  void run() override { compat::reduce_locally(request_); }

 private:
  compat::Request request_;
};

}  // namespace gloo
