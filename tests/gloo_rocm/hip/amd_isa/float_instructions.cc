// Floating-point instructions. The host's IEEE arithmetic computes them, so the host also decides
// the sign and the payload of a NaN that an operation produces.

#include <cmath>
#include <limits>

#include "tests/gloo_rocm/hip/amd_isa/instruction_table.h"

namespace gloo_rocm::amd_isa {
namespace {

// For the instructions whose destination is also their last source.
Semantics accumulating(const Semantics& inner) {
  return [inner](Wave& wave, const Instruction& instruction) {
    Instruction spelled_out;
    spelled_out.operands = instruction.operands;
    spelled_out.operands.push_back(instruction[0]);
    inner(wave, spelled_out);
  };
}

// A division is a sequence. v_div_scale moves the operands away from the ends of the range, fused
// multiply-adds refine a reciprocal, v_div_fmas takes the last step and undoes the scaling, and
// v_div_fixup handles special values.
template <class T>
class Division {
 public:
  // The operands are "result, lanes whose quotient is scaled, value, denominator, numerator".
  static void scale(Wave& wave, const Instruction& instruction) {
    const Lanes<T> values = wave.read<T>(instruction[2]);
    const Lanes<T> denominators = wave.read<T>(instruction[3]);
    const Lanes<T> numerators = wave.read<T>(instruction[4]);
    Lanes<T> results;
    U64 scaled_quotients = 0;
    wave.for_active_lanes([&](int lane) {
      const T value = values[lane];
      const T numerator = numerators[lane];
      const T denominator = require_modelled(denominators[lane]);
      const bool is_huge = exponent_of(numerator) - exponent_of(denominator) >= kHugeExponent;
      const bool is_tiny = std::abs(numerator) < std::numeric_limits<T>::min() * denominator;
      // If only the numerator is small, both operands grow and the quotient stays the same.
      bool grows = exponent_of(numerator) <= kSmallExponent;
      if (is_huge || is_tiny) {
        grows = value == (is_huge ? denominator : numerator);
        scaled_quotients |= U64{numerator != 0} << lane;
      }
      results.set(lane, numerator == 0 ? kNan : std::ldexp(value, grows ? kScale : 0));
    });
    wave.write(instruction[0], results);
    wave.write_mask(instruction[1], scaled_quotients);
  }

  static void fmas(Wave& wave, const Instruction& instruction) {
    const Lanes<T> a = wave.read<T>(instruction[1]);
    const Lanes<T> b = wave.read<T>(instruction[2]);
    const Lanes<T> c = wave.read<T>(instruction[3]);
    const U64 scaled_quotients = wave.read_mask(kVcc);
    Lanes<T> results;
    wave.for_active_lanes([&](int lane) {
      const bool is_scaled = (scaled_quotients >> lane & 1) != 0;
      results.set(lane, is_scaled ? fma_and_unscale(a[lane], b[lane], c[lane])
                                  : std::fma(a[lane], b[lane], c[lane]));
    });
    wave.write(instruction[0], results);
  }

  static T fix_up(T quotient, T denominator, T numerator) {
    require_modelled(denominator);
    if (numerator == 0 || !std::isfinite(numerator)) return numerator / denominator;
    return std::copysign(quotient, numerator);
  }

 private:
  static constexpr bool kIsSingle = sizeof(T) == 4;
  static constexpr int kScale = kIsSingle ? 64 : 128;
  static constexpr int kHugeExponent = kIsSingle ? 96 : 768;
  static constexpr int kSmallExponent = kIsSingle ? 23 : 53;
  static constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

  // The library divides only by counts. Other denominators have further cases of scaling.
  static T require_modelled(T denominator) {
    if (denominator >= 1 && denominator <= T{1U << 31}) return denominator;
    throw Fault("a denominator outside 1 to 2^31 is not modelled");
  }

  // The exponent as it is stored, with its bias.
  static int exponent_of(T value) {
    return static_cast<int>(to_bits(std::abs(value)) >> (std::numeric_limits<T>::digits - 1));
  }

  // AMD's pseudocode always multiplies by 2^32, which could not undo v_div_scale. A correct
  // quotient needs the scale of v_div_scale, in either direction, and a single rounding.
  static T fma_and_unscale(T a, T b, T c) {
    static_assert(std::numeric_limits<long double>::digits > std::numeric_limits<T>::digits + 1);
    const T rounded = std::fma(a, b, c);
    if (!(std::abs(c) < 1)) return std::ldexp(rounded, kScale);
    // Scaling down rounds again. A nudge towards the exact sum keeps that from seeing a false tie.
    // The difference is exact, because the product is only a small correction of c.
    const T error = std::fma(a, b, c - rounded);
    long double wide = rounded;
    if (error != 0) wide = std::nextafter(wide, error > 0 ? 2.0L : -2.0L);
    return static_cast<T>(std::ldexp(wide, -kScale));
  }
};

template <class T>
void add_float_arithmetic(InstructionTable& table, std::string_view type) {
  const auto fused = +[](T a, T b, T c) { return std::fma(a, b, c); };
  table.add("v_add_*", type, per_lane(+[](T a, T b) { return a + b; }));
  table.add("v_sub_*", type, per_lane(+[](T a, T b) { return a - b; }));
  table.add("v_subrev_*", type, per_lane(+[](T a, T b) { return b - a; }));
  table.add("v_mul_*", type, per_lane(+[](T a, T b) { return a * b; }));
  table.add("v_fma_* v_fmamk_*", type, per_lane(fused));
  table.add("v_fmac_*", type, accumulating(per_lane(fused)));
  table.add("v_trunc_*", type, per_lane(+[](T a) { return std::trunc(a); }));
  // The hardware only approximates a reciprocal, and its last bits are not published.
  table.add("v_rcp_* v_rcp_iflag_*", type, per_lane(+[](T a) { return 1 / a; }));
  table.add("v_div_scale_*", type, Division<T>::scale);
  table.add("v_div_fmas_*", type, Division<T>::fmas);
  table.add("v_div_fixup_*", type, per_lane(Division<T>::fix_up));
}

// The product is rounded. The hardware flushes subnormals here, whatever the kernel's mode.
F32 multiply_add_unfused(F32 a, F32 b, F32 c) {
  const F32 product = a * b;
  for (const F32 value : {a, b, c, product, product + c}) {
    if (std::fpclassify(value) == FP_SUBNORMAL) throw Fault("a flushed subnormal is not modelled");
  }
  return product + c;
}

U32 saturate_to_u32(F32 value) {
  if (value >= 0x1p32F) return ~0U;
  return value > 0 ? static_cast<U32>(value) : 0;
}

template <class To, class From>
To convert(From value) {
  return static_cast<To>(value);
}

}  // namespace

void add_float_instructions(InstructionTable& table) {
  add_float_arithmetic<F32>(table, "f32");
  add_float_arithmetic<F64>(table, "f64");
  table.add("v_mad_f32 v_madmk_f32", per_lane(multiply_add_unfused));
  table.add("v_mac_f32", accumulating(per_lane(multiply_add_unfused)));
  table.add("v_pk_add_f32", packed(+[](F32 a, F32 b) { return a + b; }));
  table.add("v_pk_mul_f32", packed(+[](F32 a, F32 b) { return a * b; }));

  table.add("v_cvt_f16_f32", per_lane(F16::from));
  table.add("v_cvt_pk_f16_f32", per_lane(+[](F32 low, F32 high) {
              return U32{F16::from(high).bits} << 16 | F16::from(low).bits;
            }));
  table.add("v_cvt_f32_f16", per_lane(convert<F32, F16>));
  table.add("v_cvt_f32_f64", per_lane(convert<F32, F64>));
  table.add("v_cvt_f32_i32", per_lane(convert<F32, I32>));
  table.add("v_cvt_f32_u32", per_lane(convert<F32, U32>));
  table.add("v_cvt_f64_i32", per_lane(convert<F64, I32>));
  table.add("v_cvt_f64_u32", per_lane(convert<F64, U32>));
  table.add("v_cvt_u32_f32", per_lane(saturate_to_u32));

  // From gfx1150, the scalar unit computes with floats too.
  const auto fused = +[](F32 a, F32 b, F32 c) { return std::fma(a, b, c); };
  table.add("s_add_f32", scalar(+[](F32 a, F32 b) { return a + b; }));
  table.add("s_sub_f32", scalar(+[](F32 a, F32 b) { return a - b; }));
  table.add("s_mul_f32", scalar(+[](F32 a, F32 b) { return a * b; }));
  table.add("s_fmamk_f32", scalar(fused));
  table.add("s_fmac_f32", accumulating(scalar(fused)));
  table.add("s_trunc_f32", scalar(+[](F32 a) { return std::trunc(a); }));
  table.add("v_s_rcp_f32", scalar(+[](F32 a) { return 1 / a; }));
  table.add("s_cvt_f32_i32", scalar(convert<F32, I32>));
  table.add("s_cvt_f32_u32", scalar(convert<F32, U32>));
  table.add("s_cvt_u32_f32", scalar(saturate_to_u32));
}

}  // namespace gloo_rocm::amd_isa
