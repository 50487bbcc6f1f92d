// Loads, stores and atomics, on global memory and on LDS. Each access takes effect at once and for
// all waves, so memory is sequentially consistent here, unlike on a GPU.

#include <cstring>

#include "tests/gloo_rocm/hip/amd_isa/instruction_table.h"

namespace gloo_rocm::amd_isa {
namespace {

// A flat address could also lie in LDS or scratch, but here it is checked as a global address.
enum class Space { flat, global, lds };

// What a load or a store moves for each lane.
struct Transfer {
  std::string_view suffixes;  // Those of gfx9 and gfx10 come first, then those of gfx11 and gfx12.
  unsigned bytes;
  bool is_signed = false;
  Field field = {};  // The "d16" forms use half of a register, and keep the other half.
};

constexpr Field kLowHalf{0, 16};
constexpr Field kHighHalf{16, 16};

constexpr Transfer kWordTransfers[] = {
    {"dword b32", 4},
    {"dwordx2 b64", 8},
    {"dwordx3 b96", 12},
    {"dwordx4 b128", 16},
};

constexpr Transfer kShortLoads[] = {
    {"ubyte u8", 1},
    {"sbyte i8", 1, true},
    {"ushort u16", 2},
    {"sshort i16", 2, true},
    {"ubyte_d16 d16_u8", 1, false, kLowHalf},
    {"sbyte_d16 d16_i8", 1, true, kLowHalf},
    {"short_d16 d16_b16", 2, false, kLowHalf},
    {"ubyte_d16_hi d16_hi_u8", 1, false, kHighHalf},
    {"sbyte_d16_hi d16_hi_i8", 1, true, kHighHalf},
    {"short_d16_hi d16_hi_b16", 2, false, kHighHalf},
};

constexpr Transfer kShortStores[] = {
    {"byte b8", 1},
    {"short b16", 2},
    {"byte_d16_hi d16_hi_b8", 1, false, kHighHalf},
    {"short_d16_hi d16_hi_b16", 2, false, kHighHalf},
};

// Finds the host's copy of what each active lane accesses. A global instruction ends with a scalar
// base, or with "off". With a base, the VGPR holds only an offset of 32 bits.
std::array<std::byte*, kMaxLanes> locate_lanes(Wave& wave, const Instruction& instruction,
                                               const Operand& vgpr, Space space, unsigned bytes,
                                               Access access) {
  const Operand& base = instruction.operands.back();
  const bool has_base = space == Space::global && base.kind != Operand::Kind::null;
  const U64 start = (has_base ? wave.read_scalar<U64>(base) : 0) + instruction.offset;
  const LaneBits offsets =
      has_base || space == Space::lds ? wave.read<U32>(vgpr).bits : wave.read<U64>(vgpr).bits;
  std::vector<std::byte>& lds = wave.workgroup.lds;
  std::array<std::byte*, kMaxLanes> places = {};
  wave.for_active_lanes([&](int lane) {
    if (space != Space::lds) {
      places[lane] = wave.workgroup.memory.locate(start + offsets[lane], bytes, access);
      return;
    }
    // The sum wraps, and the compiler relies on that when it folds "N - i" into an offset.
    const U64 address = static_cast<U32>(start + offsets[lane]);
    if (address + bytes > lds.size()) throw Fault("an access outside the workgroup's LDS");
    places[lane] = &lds[address];
  });
  return places;
}

Semantics load_lanes(Space space, const Transfer& transfer) {
  return [space, transfer](Wave& wave, const Instruction& instruction) {
    const auto places =
        locate_lanes(wave, instruction, instruction[1], space, transfer.bytes, Access::load);
    const unsigned part = std::min(transfer.bytes, 4U);
    Operand destination = instruction[0];
    if (4U * destination.registers != std::max(transfer.bytes, 4U))
      throw Fault("a destination of the wrong size");
    destination.field = transfer.field;
    destination.keeps_other_bits = true;
    for (unsigned done = 0; done < transfer.bytes; done += part, ++destination.first_register) {
      Lanes<U32> words;
      wave.for_active_lanes([&](int lane) {
        U64& bits = words.bits[lane];
        std::memcpy(&bits, places[lane] + done, part);
        if (transfer.is_signed) bits = sign_extend(bits, 8 * part);
      });
      wave.write(destination, words);
    }
  };
}

Semantics store_lanes(Space space, const Transfer& transfer) {
  return [space, transfer](Wave& wave, const Instruction& instruction) {
    const auto places =
        locate_lanes(wave, instruction, instruction[0], space, transfer.bytes, Access::store);
    wave.for_active_lanes([&](int lane) {
      for (int word = 0; 4U * word < transfer.bytes; ++word) {
        const U32 bits = wave.vgpr(instruction[1], word, lane) >> transfer.field.shift;
        std::memcpy(places[lane] + 4 * word, &bits, std::min(transfer.bytes, 4U));
      }
    });
  };
}

// The operands are "address, data". An atomic that returns the old value has a destination first.
template <class T>
Semantics atomic(Space space, T (*update)(T old, T data)) {
  return [space, update](Wave& wave, const Instruction& instruction) {
    const bool returns = instruction.operands.size() > (space == Space::global ? 3 : 2);
    const auto places = locate_lanes(wave, instruction, instruction[returns ? 1 : 0], space,
                                     sizeof(T), Access::store);
    const Lanes<T> data = wave.read<T>(instruction[returns ? 2 : 1]);
    Lanes<T> old;
    wave.for_active_lanes([&](int lane) {
      if (reinterpret_cast<std::uintptr_t>(places[lane]) % sizeof(T) != 0)
        throw Fault("a misaligned atomic");
      std::memcpy(&old.bits[lane], places[lane], sizeof(T));
      const T updated = update(old[lane], data[lane]);
      std::memcpy(places[lane], &updated, sizeof(T));
    });
    if (returns) wave.write(instruction[0], old);
  };
}

// The operands are "destination, base, offset". The hardware ignores the address's two low bits.
void load_scalars(Wave& wave, const Instruction& instruction) {
  const Operand& destination = instruction[0];
  const Operand& offset = instruction[2];
  const U64 address =
      wave.read_scalar<U64>(instruction[1]) + instruction.offset +
      (offset.kind == Operand::Kind::integer ? offset.integer : wave.read_scalar<U32>(offset));
  const unsigned bytes = 4 * destination.registers;
  const std::byte* place = wave.workgroup.memory.locate(address & ~U64{3}, bytes, Access::load);
  std::memcpy(&wave.sgpr(destination.first_register), place, bytes);
}

void add_transfer(InstructionTable& table, const Transfer& transfer, Access access) {
  const std::size_t space = transfer.suffixes.find(' ');
  const std::string_view newer = transfer.suffixes.substr(space + 1);
  const bool is_load = access == Access::load;
  const auto move = is_load ? load_lanes : store_lanes;
  for (const std::string_view suffix : {transfer.suffixes.substr(0, space), newer}) {
    table.add(is_load ? "flat_load_*" : "flat_store_*", suffix, move(Space::flat, transfer));
    table.add(is_load ? "global_load_*" : "global_store_*", suffix, move(Space::global, transfer));
  }
  if (transfer.field.width < 32) return;
  table.add(is_load ? "ds_read_* ds_load_*" : "ds_write_* ds_store_*", newer,
            move(Space::lds, transfer));
}

}  // namespace

void add_memory_instructions(InstructionTable& table) {
  for (const Transfer& transfer : kWordTransfers) add_transfer(table, transfer, Access::load);
  for (const Transfer& transfer : kWordTransfers) add_transfer(table, transfer, Access::store);
  for (const Transfer& transfer : kShortLoads) add_transfer(table, transfer, Access::load);
  for (const Transfer& transfer : kShortStores) add_transfer(table, transfer, Access::store);
  table.add(
      "s_load_dword s_load_dwordx2 s_load_dwordx4 s_load_dwordx8 s_load_dwordx16 "
      "s_load_b32 s_load_b64 s_load_b96 s_load_b128 s_load_b256 s_load_b512",
      load_scalars);

  const auto add_32 = +[](U32 old, U32 data) { return old + data; };
  const auto add_64 = +[](U64 old, U64 data) { return old + data; };
  table.add("global_atomic_add global_atomic_add_u32", atomic(Space::global, add_32));
  table.add("global_atomic_add_x2 global_atomic_add_u64", atomic(Space::global, add_64));
  table.add("ds_add_u32 ds_add_rtn_u32", atomic(Space::lds, add_32));

  // These instructions write back or invalidate caches.
  table.add_without_effect(
      "buffer_wbinvl1 buffer_wbinvl1_vol buffer_invl2 buffer_wbl2 buffer_inv buffer_gl0_inv "
      "buffer_gl1_inv global_inv global_wb");
}

}  // namespace gloo_rocm::amd_isa
