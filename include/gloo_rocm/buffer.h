// The view of memory that every collective takes, on the host or on a GPU.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "gloo_rocm/types.h"

namespace gloo_rocm {

/// Elements that the caller owns, at any alignment. Use it as Buffer or ConstBuffer:
///
///     Buffer{std::span(values)}                                      // host memory
///     Buffer(pointer, count, DataType::bfloat16).on_device(stream)   // GPU memory
template <class Void>
class BasicBuffer {
 public:
  /// No elements. Stands in for a buffer that a rank does not need.
  constexpr BasicBuffer() noexcept = default;

  /// `count` elements of a type that is known only at run time.
  template <std::integral Count>
  constexpr BasicBuffer(Void* data, Count count, DataType type) noexcept
      : data_(data), count_(static_cast<std::uint64_t>(count)), type_(type) {}

  /// `count` elements of a C++ type.
  template <class T, std::integral Count>
    requires Element<std::remove_const_t<T>> && std::is_convertible_v<T*, Void*>
  constexpr BasicBuffer(T* data, Count count) noexcept
      : BasicBuffer(data, count, data_type_of<std::remove_const_t<T>>()) {}

  /// The elements of a span.
  template <class T, std::size_t Extent>
    requires Element<std::remove_const_t<T>> && std::is_convertible_v<T*, Void*>
  constexpr BasicBuffer(std::span<T, Extent> elements) noexcept
      : BasicBuffer(elements.data(), elements.size()) {}

  /// A Buffer is also a ConstBuffer.
  template <class Other>
    requires(std::is_const_v<Void> && !std::is_const_v<Other>)
  constexpr BasicBuffer(const BasicBuffer<Other>& other) noexcept
      : data_(other.data()),
        count_(other.count()),
        stream_(other.stream()),
        type_(other.type()),
        is_on_device_(other.is_on_device()) {}

  /// The same elements, declared to be GPU memory. `stream` is a hipStream_t (in a CUDA build, a
  /// cudaStream_t); null is the default stream. A call sees all work queued on the stream before
  /// it.
  [[nodiscard]] constexpr BasicBuffer on_device(void* stream = nullptr) const noexcept {
    BasicBuffer result = *this;
    result.stream_ = stream;
    result.is_on_device_ = true;
    return result;
  }

  constexpr Void* data() const noexcept { return data_; }
  constexpr std::uint64_t count() const noexcept { return count_; }
  constexpr DataType type() const noexcept { return type_; }
  constexpr bool is_on_device() const noexcept { return is_on_device_; }
  constexpr void* stream() const noexcept { return stream_; }

 private:
  Void* data_ = nullptr;
  std::uint64_t count_ = 0;
  void* stream_ = nullptr;
  DataType type_ = DataType::uint8;
  bool is_on_device_ = false;
};

/// Elements that a call may write.
using Buffer = BasicBuffer<void>;

/// Elements that a call only reads.
using ConstBuffer = BasicBuffer<const void>;

}  // namespace gloo_rocm
