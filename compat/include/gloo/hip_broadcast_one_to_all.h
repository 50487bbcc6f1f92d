// Copies one GPU buffer of the root into all GPU buffers of all ranks.
#pragma once

#include "gloo/hip.h"

namespace gloo {

template <class T, class Workspace = HipHostWorkspace<T>>
class HipBroadcastOneToAll : public compat::Repeatable<> {
 public:
  HipBroadcastOneToAll(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs,
                       int count, int rootRank = 0, int rootPointerRank = 0,
                       const std::vector<hipStream_t>& streams = {})
      : Repeatable(compat::Collective::broadcast, context) {
    compat::set_device_memory(request_, ptrs, count, streams);
    set_root(rootRank, rootPointerRank);
  }
};

}  // namespace gloo
