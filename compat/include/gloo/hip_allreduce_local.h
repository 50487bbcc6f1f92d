// Sums the GPU buffers of one rank into all of them, without communicating.
#pragma once

#include "gloo/hip.h"

namespace gloo {

template <class T>
class HipAllreduceLocal : public Algorithm {
 public:
  HipAllreduceLocal(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs, int count,
                    const std::vector<hipStream_t>& streams = {})
      : Algorithm(context), alone_(std::make_shared<Context>(0, 1), ptrs, count, streams) {}

  void run() override { alone_.run(); }

 private:
  compat::HipAllreduce<T> alone_;
};

}  // namespace gloo
