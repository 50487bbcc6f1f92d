// Gives every rank all inputs of all ranks, ordered by rank and then by input.
#pragma once

#include "gloo/compat/algorithms.h"

namespace gloo {

template <class T>
class AllgatherRing : public compat::Repeatable<> {
 public:
  AllgatherRing(const std::shared_ptr<Context>& context, const std::vector<const T*>& inPtrs,
                T* outPtr, int count)
      : Repeatable(compat::Collective::allgather, context) {
    request_.inputs = compat::memory_at(inPtrs.data(), inPtrs.size(), count);
    request_.outputs = {{outPtr, compat::bytes_of<T>(count) * inPtrs.size() * contextSize_}};
  }
};

}  // namespace gloo
