// An all-to-all with a count for each rank, in each direction.
#pragma once

#include <memory>

#include "gloo/compat/options.h"

namespace gloo {

class AlltoallvOptions : public compat::Options {
 public:
  explicit AlltoallvOptions(const std::shared_ptr<Context>& context)
      : Options(compat::Collective::alltoallv, context) {}

  template <class T>
  void setInput(T* ptr, const std::vector<std::int64_t>& elementsPerRank) {
    set_input_shares<T>(sum_of_shares(ptr, elementsPerRank), elementsPerRank);
  }
  template <class T>
  void setInput(Unbound buffer, const std::vector<std::int64_t>& elementsPerRank) {
    set_input_shares<T>(compat::Memory(std::move(buffer)), elementsPerRank);
  }
  template <class T>
  void setOutput(T* ptr, const std::vector<std::int64_t>& elementsPerRank) {
    set_output_shares<T>(sum_of_shares(ptr, elementsPerRank), elementsPerRank);
  }
  template <class T>
  void setOutput(Unbound buffer, const std::vector<std::int64_t>& elementsPerRank) {
    set_output_shares<T>(compat::Memory(std::move(buffer)), elementsPerRank);
  }
};

inline void alltoallv(AlltoallvOptions& options) {
  run_collective(options);
}

}  // namespace gloo
