// Numbers for the kernel instances of dispatch.h, so that one GPU kernel can hold them all and
// choose among them at run time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <tuple>

#include "gloo_rocm/reduce/dispatch.h"
#include "support/names.h"

namespace gloo_rocm {

using InstanceElements =
    std::tuple<float, BFloat16, Float16, double, AnyFloat8, Complex<float>, Complex<double>,
               BoolByte, std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, std::int8_t,
               std::int16_t, std::int32_t, std::int64_t>;

inline constexpr unsigned kInstancesPerElement = 16;
inline constexpr unsigned kInstanceNumbers =
    std::tuple_size_v<InstanceElements> * kInstancesPerElement;

/// What a number stands for. Most numbers stand for no instance.
template <unsigned number>
struct Instance {
  using Element = std::tuple_element_t<number / kInstancesPerElement, InstanceElements>;
  static constexpr auto kOp = static_cast<ReduceOp>(number % kInstancesPerElement);
};

struct InstanceNumbers {
  template <class T, ReduceOp op, unsigned number = static_cast<unsigned>(op)>
  static constexpr unsigned number_of() {
    if constexpr (std::is_same_v<typename Instance<number>::Element, KernelElement<T>>) {
      return number;
    } else {
      return number_of<T, op, number + kInstancesPerElement>();
    }
  }

  template <class T, ReduceOp op>
  static constexpr std::optional<unsigned> instance() {
    return number_of<T, op>();
  }
};

/// Empty for `custom` and for a pair that is undefined.
constexpr std::optional<unsigned> instance_number(DataType type, ReduceOp op) {
  return Dispatch<InstanceNumbers>::find(type, op);
}

/// The numbers of the instances that exist, in ascending order.
struct InstanceList {
  unsigned numbers[kInstanceNumbers] = {};
  unsigned count = 0;
};

inline constexpr InstanceList kInstanceList = [] {
  bool exists[kInstanceNumbers] = {};
  for (std::size_t type = 0; type < kNames<DataType>.size(); ++type) {
    for (std::size_t op = 0; op < kNames<ReduceOp>.size(); ++op) {
      const auto number = instance_number(static_cast<DataType>(type), static_cast<ReduceOp>(op));
      if (number) exists[*number] = true;
    }
  }
  InstanceList list;
  for (unsigned number = 0; number < kInstanceNumbers; ++number) {
    if (exists[number]) list.numbers[list.count++] = number;
  }
  return list;
}();

inline constexpr unsigned kInstances = kInstanceList.count;

template <unsigned index>
inline constexpr unsigned kInstanceAt = kInstanceList.numbers[index];

}  // namespace gloo_rocm
