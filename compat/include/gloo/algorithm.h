// The base of the class-style algorithms, and the reduction functions that they take.
#pragma once

#include <cstddef>
#include <memory>

#include "gloo/context.h"
#include "gloo/math.h"

namespace gloo {

/// All ranks construct their algorithms in the same order. Then run() may be called any number of
/// times, and different algorithms may run at once.
class Algorithm {
 public:
  explicit Algorithm(const std::shared_ptr<Context>& context)
      : context_(checked(context)), contextRank_(context->rank), contextSize_(context->size) {}
  virtual ~Algorithm() noexcept(false) {}

  virtual void run() = 0;

 protected:
  std::unique_ptr<transport::Pair>& getPair(int peer) { return context_->getPair(peer); }

  /// The neighbours in a ring of all ranks.
  std::unique_ptr<transport::Pair>& getLeftPair() { return neighbour(contextSize_ - 1); }
  std::unique_ptr<transport::Pair>& getRightPair() { return neighbour(1); }

  std::shared_ptr<Context> context_;
  const int contextRank_;
  const int contextSize_;

 private:
  static std::shared_ptr<Context> checked(std::shared_ptr<Context> context) {
    GLOO_ENFORCE(context != nullptr, "The context is null.");
    return context;
  }

  std::unique_ptr<transport::Pair>& neighbour(int distance) {
    GLOO_ENFORCE(contextSize_ > 1, "A group of one has no neighbours.");
    return getPair((contextRank_ + distance) % contextSize_);
  }
};

enum ReductionType { SUM = 1, PRODUCT, MAX, MIN, CUSTOM = 1000 };

template <class T>
class ReductionFunction {
 public:
  using Function = void(T* total, const T* next, std::size_t count);

  // Each is instantiated only if it is used, since not every type has all four.
  static const ReductionFunction* sum;
  static const ReductionFunction* product;
  static const ReductionFunction* min;
  static const ReductionFunction* max;

  constexpr ReductionFunction(ReductionType kind, Function* fn) : type_(kind), fn_(fn) {}

  ReductionType type() const { return type_; }
  void call(T* total, const T* next, std::size_t count) const { fn_(total, next, count); }

  /// Gloo has no such call.
  Function* function() const { return fn_; }

 protected:
  ReductionType type_;
  Function* fn_;
};

namespace compat {

template <class T, ReductionType Type, typename ReductionFunction<T>::Function* Function>
struct OwnReduction {
  static const ReductionFunction<T> kInstance;
};

template <class T, ReductionType Type, typename ReductionFunction<T>::Function* Function>
const ReductionFunction<T> OwnReduction<T, Type, Function>::kInstance(Type, Function);

}  // namespace compat

template <class T>
const ReductionFunction<T>* ReductionFunction<T>::sum =
    &compat::OwnReduction<T, SUM, &gloo::sum<T>>::kInstance;
template <class T>
const ReductionFunction<T>* ReductionFunction<T>::product =
    &compat::OwnReduction<T, PRODUCT, &gloo::product<T>>::kInstance;
template <class T>
const ReductionFunction<T>* ReductionFunction<T>::min =
    &compat::OwnReduction<T, MIN, &gloo::min<T>>::kInstance;
template <class T>
const ReductionFunction<T>* ReductionFunction<T>::max =
    &compat::OwnReduction<T, MAX, &gloo::max<T>>::kInstance;

}  // namespace gloo
