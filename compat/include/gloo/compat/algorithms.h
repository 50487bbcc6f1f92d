// What the class-style algorithms share: each fills in a request once, and runs it again and again.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "gloo/algorithm.h"
#include "gloo/compat/request.h"

namespace gloo {
namespace compat {

template <class Base = Algorithm>
class Repeatable : public Base {
 public:
  void run() override { (alone_ ? *alone_ : this->context_->connected()).run(request_); }

 protected:
  Repeatable(Collective collective, const std::shared_ptr<Context>& context)
      : Base(context), request_(collective, context) {
    request_.take_slot(*context);
    if (context->size == 1 && !context->is_connected()) alone_ = connect_alone();
  }

  /// A broadcast starts from the root's first output.
  void set_root(int rank, int pointer) {
    GLOO_ENFORCE(rank >= 0 && rank < this->contextSize_, "The root is ", rank, ".");
    request_.root = rank;
    if (rank != this->contextRank_) return;
    std::vector<Memory>& outputs = request_.outputs;
    GLOO_ENFORCE(static_cast<std::size_t>(pointer) < outputs.size(), "The root has no pointer ",
                 pointer, ".");
    std::swap(outputs.front(), outputs[static_cast<std::size_t>(pointer)]);
  }

  Request request_;

 private:
  std::shared_ptr<transport::Context> alone_;
};

/// Recognises Gloo's own reductions by their address and not by type(), which a program may attach
/// to a function of its own.
template <class T>
void set_reduction(Request& request, const ReductionFunction<T>* reduction) {
  GLOO_ENFORCE(reduction != nullptr && reduction->function() != nullptr,
               "The reduction function is null.");
  auto* const function = reduction->function();
  request.element = element_of<T>();
  // With no inputs apart from the outputs, `out` is always `a`.
  request.function = [function](void* out, const void* /*a*/, const void* b, std::size_t count) {
    function(static_cast<T*>(out), static_cast<const T*>(b), count);
  };
  const auto own = own_functions<T, typename ReductionFunction<T>::Function>();
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (own[i] == function) request.function = request.element.functions[i];
  }
}

template <class T>
class Allreduce : public Repeatable<> {
 protected:
  Allreduce(const std::shared_ptr<Context>& context, const std::vector<T*>& ptrs, int count,
            const ReductionFunction<T>* reduction)
      : Repeatable(Collective::allreduce, context) {
    request_.outputs = memory_at(ptrs.data(), ptrs.size(), count);
    set_reduction(request_, reduction);
  }
};

}  // namespace compat
}  // namespace gloo
