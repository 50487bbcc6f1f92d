// What a reducing call does with the ranks' elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "gloo_rocm/buffer.h"
#include "gloo_rocm/error.h"
#include "gloo_rocm/types.h"

namespace gloo_rocm {

/// An operator with what it needs. A ReduceOp converts to it:
///
///     comm.allreduce(data, ReduceOp::max);
///     comm.allreduce(data, Reduction::scaled_sum(0.125));
///     comm.allreduce(data, Reduction::custom<int>([](int a, int b) { return std::gcd(a, b); }));
class Reduction {
 public:
  /// Sets `total[i] = total[i] op next[i]` for `count` elements. Both arrays are aligned for the
  /// element type. They are pieces of the buffer, cut anywhere between elements.
  using Function = std::function<void(void* total, const void* next, std::size_t count)>;

  /// The factor of a premultiplied_sum().
  struct OwnFactor {
    std::uint64_t bits;     ///< The element's bytes, unless it is on the GPU.
    const void* on_device;  ///< Its address there, or null.
  };

  /// Any operator but `scaled_sum` and `custom`, which have functions of their own below.
  Reduction(ReduceOp op = ReduceOp::sum) noexcept : op_(op) {}

  /// Multiplies each input by `factor` before it is added. All ranks give the same factor.
  static Reduction scaled_sum(double factor) noexcept {
    Reduction result(ReduceOp::scaled_sum);
    result.factor_ = factor;
    return result;
  }

  /// A `sum` for which each rank multiplies its input by a `factor` of its own: one integer or real
  /// number, of the buffers' type. Each product is rounded to that type. A factor on the host is
  /// copied now, and a factor on the GPU is read when the stream reaches the call. It applies to
  /// allreduce, reduce and reduce_scatter, with host buffers or enqueued.
  static Reduction premultiplied_sum(const ConstBuffer& factor) {
    const std::size_t bytes = size_of(factor.type());
    if (factor.count() != 1 || factor.data() == nullptr || bytes > sizeof(std::uint64_t))
      throw InvalidArgument("premultiplied_sum: the factor must be one integer or real number");
    Reduction result;
    result.type_ = factor.type();
    OwnFactor& own = result.own_factor_.emplace(OwnFactor{0, nullptr});
    if (factor.is_on_device()) {
      own.on_device = factor.data();
    } else {
      std::memcpy(&own.bits, factor.data(), bytes);
    }
    return result;
  }

  /// An `average` that divides the wrapped `sum` of integers, as RCCL does. It applies to
  /// allreduce, reduce and reduce_scatter.
  static Reduction wrapping_average() noexcept {
    Reduction result(ReduceOp::average);
    result.wraps_ = true;
    return result;
  }

  /// The caller's own operator, for host buffers. It is applied in rank order, unless it
  /// `is_commutative` and associative, which lets large groups use faster algorithms. It may run on
  /// a thread of the library's, and must not use a communicator. What it throws fails the call.
  static Reduction custom(Function function, bool is_commutative = false) {
    Reduction result(ReduceOp::custom);
    if (function) result.function_ = std::make_shared<const Function>(std::move(function));
    result.is_commutative_ = is_commutative;
    return result;
  }

  /// The same from a function of two elements, for buffers of type T.
  template <Element T, class Binary>
  static Reduction custom(Binary binary, bool is_commutative = false) {
    Reduction result = custom(
        [binary](void* total, const void* next, std::size_t count) {
          T* left = static_cast<T*>(total);
          const T* right = static_cast<const T*>(next);
          for (std::size_t i = 0; i < count; ++i) left[i] = T(binary(left[i], right[i]));
        },
        is_commutative);
    result.type_ = data_type_of<T>();
    return result;
  }

  ReduceOp op() const noexcept { return op_; }
  std::optional<double> factor() const noexcept { return factor_; }
  const std::optional<OwnFactor>& own_factor() const noexcept { return own_factor_; }
  bool wraps() const noexcept { return wraps_; }
  const Function* function() const noexcept { return function_.get(); }
  bool is_commutative() const noexcept { return is_commutative_; }

  /// The only element type that it takes, if there is one.
  std::optional<DataType> type() const noexcept { return type_; }

 private:
  std::shared_ptr<const Function> function_;
  std::optional<double> factor_;
  std::optional<OwnFactor> own_factor_;
  std::optional<DataType> type_;
  ReduceOp op_;
  bool is_commutative_ = true;
  bool wraps_ = false;
};

}  // namespace gloo_rocm
