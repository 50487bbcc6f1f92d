// The CPU's kernels, in the compiler's portable vectors. The build compiles this file once per
// instruction set, and GLOO_ROCM_FIND_KERNEL names each copy's entry point. Only the conversions
// of half are spelled per instruction set.

#include <cfenv>
#include <cstdint>

#if defined(GLOO_ROCM_AVX2) || defined(GLOO_ROCM_AVX512)
#include <immintrin.h>
#elif defined(GLOO_ROCM_NEON)
#include <arm_neon.h>
#endif

#include "gloo_rocm/reduce/arithmetic.h"
#include "gloo_rocm/reduce/cpu.h"
#include "gloo_rocm/reduce/dispatch.h"

namespace gloo_rocm {
namespace {

#if defined(GLOO_ROCM_AVX512)
constexpr std::size_t kVectorBytes = 64;
#elif defined(GLOO_ROCM_AVX2)
constexpr std::size_t kVectorBytes = 32;
#else
constexpr std::size_t kVectorBytes = 16;
#endif

template <class T, std::size_t bytes = kVectorBytes>
struct VectorOf {
  using Type [[gnu::vector_size(bytes)]] = T;
};
template <class T>
using Vector = typename VectorOf<T>::Type;
using Floats = Vector<float>;
using Words = Vector<std::uint32_t>;
using Ints = IntsOf<Floats>;
using BytePairs = VectorOf<std::uint16_t, kVectorBytes / 2>::Type;

// While it lives, the thread rounds to nearest even, keeps subnormals and traps on nothing.
// Frameworks, and any program linked with -ffast-math, switch subnormals off.
class StandardFloatMode {
 public:
  GLOO_ROCM_KERNEL_INLINE StandardFloatMode() : must_switch_(!is_standard()) {
    if (!must_switch_) return;
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  GLOO_ROCM_KERNEL_INLINE ~StandardFloatMode() {
    if (must_switch_) std::fesetenv(&saved_);
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;

 private:
  // Switching is slow, so look first where that is cheap.
  GLOO_ROCM_KERNEL_INLINE static bool is_standard() {
#if defined(__x86_64__)
    constexpr unsigned kStatusFlags = 0x3f;
    return (__builtin_ia32_stmxcsr() & ~kStatusFlags) == 0x1f80;
#elif defined(__aarch64__)
    std::uint64_t control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    return control == 0;
#else
    return false;
#endif
  }

  bool must_switch_;
  std::fenv_t saved_;  // Only set, and only read, after a switch.
};

// Converts between one vector of floats and the halves that fill half a vector.
#if defined(GLOO_ROCM_AVX512)
Floats load_halves(const std::byte* from) {
  return _mm512_maskz_cvtph_ps(0xffff, load<__m256i>(from));
}
void store_halves(std::byte* to, Floats values) {
  store(to, _mm512_maskz_cvtps_ph(0xffff, values, _MM_FROUND_TO_NEAREST_INT));
}
#elif defined(GLOO_ROCM_AVX2)
Floats load_halves(const std::byte* from) {
  return _mm256_cvtph_ps(load<__m128i>(from));
}
void store_halves(std::byte* to, Floats values) {
  store(to, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}
#elif defined(GLOO_ROCM_NEON)
Floats load_halves(const std::byte* from) {
  return vcvt_f32_f16(load<float16x4_t>(from));
}
void store_halves(std::byte* to, Floats values) {
  store(to, vcvt_f16_f32(values));
}
#else
Floats load_halves(const std::byte* from) {
  Floats values{};
  for (std::size_t i = 0; i < kVectorBytes / 4; ++i) values[i] = load<Float16>(from + 2 * i);
  return values;
}
void store_halves(std::byte* to, Floats values) {
  for (std::size_t i = 0; i < kVectorBytes / 4; ++i) store(to + 2 * i, Float16(values[i]));
}
#endif

// Two vectors of widened elements, and how they lie in memory.
template <class T>
struct Pair {
  static constexpr std::size_t kBytes = 2 * kVectorBytes * sizeof(T) / sizeof(Wide<T>);
  using Value = Vector<Wide<T>>;

  static Pair read(const std::byte* from, const detail::Float8Format& format) {
    if constexpr (std::is_same_v<T, Float16>) {
      return {load_halves(from), load_halves(from + kBytes / 2)};
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      // Even elements in one vector and odd ones in the other: no shuffle is needed.
      const auto words = load<Words>(from);
      return {reinterpret<Floats>(words << 16), reinterpret<Floats>(words & 0xffff0000U)};
    } else if constexpr (std::is_same_v<T, AnyFloat8>) {
      const auto pairs = __builtin_convertvector(load<BytePairs>(from), Ints);
      return {widen_float8<Floats>(pairs & 0xff, format), widen_float8<Floats>(pairs >> 8, format)};
    } else {
      return {load<Value>(from), load<Value>(from + kBytes / 2)};
    }
  }

  void write(std::byte* to, const detail::Float8Format& format) const {
    if constexpr (std::is_same_v<T, Float16>) {
      store_halves(to, first);
      store_halves(to + kBytes / 2, second);
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      const Words even = detail::round_to_upper_half(reinterpret<Words>(first));
      const Words odd = detail::round_to_upper_half(reinterpret<Words>(second));
      store(to, (even >> 16) | (odd & 0xffff0000U));
    } else if constexpr (std::is_same_v<T, AnyFloat8>) {
      const Ints pairs = narrow_float8(first, format) | (narrow_float8(second, format) << 8);
      store(to, __builtin_convertvector(pairs, BytePairs));
    } else {
      store(to, first);
      store(to + kBytes / 2, second);
    }
  }

  Value first;
  Value second;
};

// Reduces as many whole pairs as there are, and returns the bytes that they cover.
template <class T, ReduceOp op>
std::size_t reduce_pairs(std::byte* target, const std::byte* const* sources, int count,
                         std::size_t bytes, const KernelParameters& params) {
  // Only the first 32 sources have an exponent. All later sources share the last weight.
  constexpr int kLast = op == ReduceOp::scaled_sum ? 32 : 0;
  Wide<T> weights[kLast + 1] = {};
  if constexpr (op == ReduceOp::scaled_sum) {
    for (int i = 0; i < count && i <= kLast; ++i) weights[i] = weight_of<T>(i, params.scaling);
  }
  const auto read = [&](int source, std::size_t at) {
    const auto pair = Pair<T>::read(sources[source] + at, params.format);
    const Wide<T> weight = weights[source < kLast ? source : kLast];
    return Pair<T>{prepare<T, op>(pair.first, weight), prepare<T, op>(pair.second, weight)};
  };
  std::size_t offset = 0;
  for (; offset + Pair<T>::kBytes <= bytes; offset += Pair<T>::kBytes) {
    auto total = read(0, offset);
    for (int i = 1; i < count; ++i) {
      const auto next = read(i, offset);
      total = {apply<T, op>(total.first, next.first), apply<T, op>(total.second, next.second)};
    }
    total = {finalize<T, op>(total.first, params.scaling),
             finalize<T, op>(total.second, params.scaling)};
    if constexpr (Floating<T> && !std::is_same_v<T, AnyFloat8>) {
      total = {with_canonical_nan<T>(total.first), with_canonical_nan<T>(total.second)};
    }
    total.write(target + offset, params.format);
  }
  return offset;
}

// No instruction set divides vectors of integers, and complex products are rare.
template <class T, ReduceOp op>
constexpr bool kHasVectors = !std::is_integral_v<T> || op != ReduceOp::average;
template <class Part, ReduceOp op>
constexpr bool kHasVectors<Complex<Part>, op> = false;

// Flattened, so that no inline function is left behind in this file's instruction set.
template <class T, ReduceOp op>
[[gnu::flatten]] void reduce(std::byte* target, const std::byte* const* sources, int count,
                             std::size_t bytes, const Scaling& scaling,
                             const detail::Float8Format& format) {
  [[maybe_unused]] const std::conditional_t<Floating<T>, StandardFloatMode, int> mode{};
  // The parameters are copied after the mode switch, so that the standard mode rounds the factor.
  // A local copy also cannot alias the stores to `target`.
  const KernelParameters params{scaling, format};
  std::size_t offset = 0;
  if constexpr (kHasVectors<T, op>)
    offset = reduce_pairs<T, op>(target, sources, count, bytes, params);
  for (; offset < bytes; offset += sizeof(T))
    reduce_element<T, op>(target, sources, count, offset, params);
}

template <class T, ReduceOp op>
void kernel(std::byte* target, const std::byte* const* sources, int count, std::size_t bytes,
            const Scaling& scaling) {
  if constexpr (std::is_same_v<KernelElement<T>, AnyFloat8>) {
    static constexpr auto kFormat = float8_format_of(data_type_of<T>());
    reduce<AnyFloat8, op>(target, sources, count, bytes, scaling, kFormat);
  } else {
    reduce<T, op>(target, sources, count, bytes, scaling, {});
  }
}

struct Kernels {
  template <class T, ReduceOp op>
  static CpuKernel instance() {
    return kernel<T, op>;
  }
};

}  // namespace

CpuKernel GLOO_ROCM_FIND_KERNEL(DataType type, ReduceOp op) {
  return Dispatch<Kernels>::find(type, op);
}

}  // namespace gloo_rocm
