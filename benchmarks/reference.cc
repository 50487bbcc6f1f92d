#include "benchmarks/reference.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <vector>

#include "benchmarks/elements.h"

namespace gloo_rocm::bench {

namespace {

using Inputs = std::function<Pattern(int source)>;

// The compiler must not fuse a product with the addition that follows it.
template <std::floating_point Real>
Real times(Real a, Real b) {
  const volatile Real product = a * b;
  return product;
}

Int128 times(Int128 a, Int128 b) {
  return Int128{static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b)};
}

template <class Real>
std::complex<Real> times(std::complex<Real> a, std::complex<Real> b) {
  return {times(a.real(), b.real()) - times(a.imag(), b.imag()),
          times(a.real(), b.imag()) + times(a.imag(), b.real())};
}

template <class Wide>
Wide scaled(Wide value, double factor) {
  if constexpr (ComplexNumber<Wide>) {
    return {scaled(value.real(), factor), scaled(value.imag(), factor)};
  } else {
    return times(value, static_cast<Wide>(factor));
  }
}

template <class Wide>
Wide divided(Wide value, int divisor) {
  if constexpr (ComplexNumber<Wide>) {
    return {divided(value.real(), divisor), divided(value.imag(), divisor)};
  } else {
    return value / static_cast<Wide>(divisor);
  }
}

template <class Wide>
Wide combine(ReduceOp op, Wide a, Wide b) {
  if constexpr (std::same_as<Wide, Int128>) {
    if (op == ReduceOp::bit_and) return a & b;
    if (op == ReduceOp::bit_or) return a | b;
    if (op == ReduceOp::bit_xor) return a ^ b;
  }
  if constexpr (!ComplexNumber<Wide>) {
    if (op == ReduceOp::min) return std::min(a, b);
    if (op == ReduceOp::max) return std::max(a, b);
  }
  return op == ReduceOp::product ? times(a, b) : a + b;
}

template <class T>
Pattern fold_elements(const Workload& work, ReduceOp op, int sources, const Inputs& input_of) {
  Pattern bytes;
  std::vector<Widened<T>> totals;
  for (int source = 0; source < sources; ++source) {
    bytes = input_of(source);
    totals.resize(bytes.size() / sizeof(T));
    for (std::size_t i = 0; i < totals.size(); ++i) {
      T element;
      std::memcpy(&element, &bytes[i * sizeof(T)], sizeof(T));
      auto next = static_cast<Widened<T>>(+element);
      if (op == ReduceOp::scaled_sum) next = scaled(next, work.factor);
      totals[i] = source == 0 ? next : combine(op, totals[i], next);
    }
  }
  for (std::size_t i = 0; i < totals.size(); ++i) {
    const auto result =
        static_cast<T>(op == ReduceOp::average ? divided(totals[i], sources) : totals[i]);
    std::memcpy(&bytes[i * sizeof(T)], &result, sizeof(T));
  }
  return bytes;
}

Pattern fold(const Workload& work, ReduceOp op, int sources, const Inputs& input_of) {
  if (op != ReduceOp::custom) {
    return with_type(work.type,
                     [&]<class T>(T) { return fold_elements<T>(work, op, sources, input_of); });
  }
  Pattern total = input_of(0);
  for (int source = 1; source < sources; ++source) {
    triple_and_add(total.data(), input_of(source).data(), total.size());
  }
  return total;
}

}  // namespace

Pattern expected_output(const Workload& work, Promise promise, const Piece& piece) {
  if (piece.source != kReduced) return checked_input(work, promise, piece);
  const auto input_of = [&](int source) {
    return checked_input(work, promise, {piece.buffer, source, piece.phase});
  };
  if (!takes_replicas(work.collective)) return fold(work, work.op, work.ranks, input_of);

  // A rank reduces its replicas first, and scales them as it does.
  const ReduceOp across = work.op == ReduceOp::scaled_sum ? ReduceOp::sum : work.op;
  return fold(work, across, work.ranks, [&](int rank) {
    return fold(work, work.op, work.replicas,
                [&](int replica) { return input_of((rank * work.replicas) + replica); });
  });
}

void triple_and_add(void* total, const void* next, std::size_t bytes) {
  auto* left = static_cast<std::uint8_t*>(total);
  const auto* right = static_cast<const std::uint8_t*>(next);
  for (std::size_t i = 0; i < bytes; ++i)
    left[i] = static_cast<std::uint8_t>((3 * left[i]) + right[i]);
}

}  // namespace gloo_rocm::bench
