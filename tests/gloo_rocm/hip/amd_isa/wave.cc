#include "tests/gloo_rocm/hip/amd_isa/wave.h"

#include <algorithm>

namespace gloo_rocm::amd_isa {
namespace {

constexpr U32 kGarbageWord = 0x01010101U * static_cast<U32>(kGarbage);

void require_registers(const Operand& operand, Operand::Kind kind, unsigned bits) {
  if (operand.kind != kind || 32U * operand.registers < bits)
    throw Fault("an operand of the wrong kind or size");
}

U64 constant_bits(const Operand& constant, Format format) {
  if (constant.kind == Operand::Kind::real) {
    // An integer instruction takes the bits of such a constant.
    if (format.bits == 64) return to_bits(constant.real);
    if (format.bits == 32) return to_bits(static_cast<F32>(constant.real));
    if (!format.is_float) throw Fault("a float constant as a 16-bit integer is not modelled");
    return F16::from(static_cast<F32>(constant.real)).bits;
  }
  const auto bits = static_cast<U64>(constant.integer);
  if (format.bits < 64 || !constant.is_literal) return bits;
  if (format.is_float && bits >> 32 == 0) return bits << 32;
  // Whether such a literal is extended with zeros or with its sign depends on the instruction.
  if (bits >> 31 != 0) throw Fault("a literal of more than 31 bits is not modelled for 64 bits");
  return bits;
}

bool has_modifiers(const Operand& source) {
  return source.field.width < 32 || source.is_absolute || source.is_negated;
}

U64 apply_modifiers(const Operand& source, Format format, U64 bits) {
  if (source.field.width < 32) {
    bits = bit_field(bits, source.field.shift, source.field.width);
    if (source.is_sign_extended) bits = sign_extend(bits, source.field.width);
  }
  const U64 sign = U64{1} << (format.bits - 1);
  if (source.is_absolute) bits &= ~sign;
  return source.is_negated ? bits ^ sign : bits;
}

}  // namespace

Wave::Wave(Workgroup& group, ComputeUnit& home, int vgprs)
    : workgroup(group), unit(home), size_(group.kernel.descriptor.wave_size()), vgprs_(vgprs) {
  sgprs_.fill(kGarbageWord);
  for (Vgpr& lanes : vgprs_) lanes.fill(kGarbageWord);
}

void Wave::step() {
  std::vector<Instruction>& code = workgroup.kernel.code;
  if (next_ >= code.size()) throw Fault("a wave has run past the end of ", workgroup.kernel.name);
  Instruction& instruction = code[next_++];
  if (!instruction.is_dual) return execute(instruction);

  // Both halves read before either half writes, so the first result is held back.
  Vgpr& destination = vgprs_.at(instruction[0].first_register);
  Vgpr held = destination;
  execute(instruction);
  std::swap(held, destination);
  execute(code[next_++]);
  destination = held;
}

void Wave::execute(Instruction& instruction) try {
  instruction.was_reached = true;
  (*instruction.semantics)(*this, instruction);
} catch (const Fault& fault) {
  throw Fault(fault.what(), ", at '", instruction.text, "' in workgroup ", workgroup.id, " of ",
              workgroup.kernel.name);
}

bool Wave::is_about_to_wait() const {
  const std::vector<Instruction>& code = workgroup.kernel.code;
  return next_ < code.size() && code[next_].awaits_stores && unit.has_queued_for(*this);
}

void Wave::jump(U64 address) {
  const std::vector<Instruction>& code = workgroup.kernel.code;
  const auto found = std::ranges::lower_bound(code, address, {}, &Instruction::address);
  if (found == code.end() || found->address != address) throw Fault("a branch to no instruction");
  next_ = found - code.begin();
}

U64 Wave::read_mask(const Operand& source) const {
  return size_ == 64 ? read_scalar<U64>(source) : read_scalar<U32>(source);
}

void Wave::write_mask(const Operand& destination, U64 mask) {
  write_scalar_bits(destination, size_ == 64 ? kFormatOf<U64> : kFormatOf<U32>, mask);
}

U32& Wave::vgpr(const Operand& operand, int word, int lane) {
  require_registers(operand, Operand::Kind::vgpr, 32 * (word + 1));
  return vgprs_[operand.first_register + word][lane];
}

U64 Wave::read_scalar_bits(const Operand& source, Format format) const {
  if (source.kind == Operand::Kind::null) return 0;
  if (source.kind == Operand::Kind::integer || source.kind == Operand::Kind::real)
    return apply_modifiers(source, format, constant_bits(source, format));
  require_registers(source, Operand::Kind::sgpr, format.bits);
  const U64 high = format.bits == 64 ? sgprs_[source.first_register + 1] : 0;
  return apply_modifiers(source, format, high << 32 | sgprs_[source.first_register]);
}

void Wave::write_scalar_bits(const Operand& destination, Format format, U64 bits) {
  if (destination.kind == Operand::Kind::null) return;
  require_registers(destination, Operand::Kind::sgpr, format.bits);
  sgprs_[destination.first_register] = static_cast<U32>(bits);
  if (format.bits == 64) sgprs_[destination.first_register + 1] = static_cast<U32>(bits >> 32);
}

LaneBits Wave::read_bits(const Operand& source, Format format) const {
  LaneBits bits;
  if (source.kind != Operand::Kind::vgpr) {
    bits.fill(read_scalar_bits(source, format));
    return bits;
  }
  require_registers(source, Operand::Kind::vgpr, format.bits);
  const Vgpr* words = &vgprs_[source.first_register];
  for (int lane = 0; lane < kMaxLanes; ++lane) bits[lane] = words[0][lane];
  if (format.bits == 64) {
    for (int lane = 0; lane < kMaxLanes; ++lane) bits[lane] |= U64{words[1][lane]} << 32;
  }
  if (has_modifiers(source))
    for_active_lanes([&](int lane) { bits[lane] = apply_modifiers(source, format, bits[lane]); });
  return bits;
}

void Wave::write_bits(const Operand& destination, Format format, const LaneBits& bits) {
  require_registers(destination, Operand::Kind::vgpr, format.bits);
  Vgpr* words = &vgprs_[destination.first_register];
  const unsigned width = std::min<unsigned>(destination.field.width, format.bits);
  const int shift = destination.field.shift;
  const U64 field = bit_field(~U64{0}, 0, width) << shift;
  const U64 kept = destination.keeps_other_bits ? ~field : 0;
  for_active_lanes([&](int lane) {
    words[0][lane] = static_cast<U32>((words[0][lane] & kept) | (bits[lane] << shift & field));
  });
  if (format.bits == 64)
    for_active_lanes([&](int lane) { words[1][lane] = static_cast<U32>(bits[lane] >> 32); });
}

}  // namespace gloo_rocm::amd_isa
