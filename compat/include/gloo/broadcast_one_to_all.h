// Copies one buffer of the root into all buffers of all ranks.
#pragma once

#include "gloo/compat/algorithms.h"

namespace gloo {

template <class T>
class BroadcastOneToAll : public compat::Repeatable<> {
 public:
  BroadcastOneToAll(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs,
                    std::size_t count, int rootRank = 0, int rootPointerRank = 0)
      : Repeatable(compat::Collective::broadcast, context) {
    request_.outputs = compat::memory_at(ptrs.data(), ptrs.size(), count);
    set_root(rootRank, rootPointerRank);
  }
};

}  // namespace gloo
