// Loads, stores, atomics and fences. caches.h has what they do to global memory. LDS has no caches.

#include <cstring>

#include "tests/gloo_rocm/hip/amd_isa/instruction_table.h"

namespace gloo_rocm::amd_isa {
namespace {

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

// The accesses of a wave's active lanes, in the order of the lanes.
class LaneAccesses {
 public:
  // A global instruction ends with a scalar base, or with "off". With a base, the VGPR holds only
  // an offset of 32 bits.
  LaneAccesses(Wave& wave, const Instruction& instruction, const Operand& vgpr, I64 offset,
               Space space, unsigned bytes, Access access) {
    const Operand& base = instruction.operands.back();
    const bool has_base = space == Space::global && base.kind != Operand::Kind::null;
    const U64 start = (has_base ? wave.read_scalar<U64>(base) : 0) + offset;
    const LaneBits offsets =
        has_base || space == Space::lds ? wave.read<U32>(vgpr).bits : wave.read<U64>(vgpr).bits;
    std::vector<std::byte>& lds = wave.workgroup.lds;
    wave.for_active_lanes([&](int lane) {
      Location& location = accesses_[count_++].location;
      // The hardware chooses the space of a flat address before it adds the offset.
      const bool is_in_aperture = offsets[lane] >> 32 == kLdsAperture >> 32;
      if (space == Space::global || (space == Space::flat && !is_in_aperture)) {
        location = wave.workgroup.memory.locate(start + offsets[lane], bytes, access);
        return;
      }
      // The sum wraps, and the compiler relies on that when it folds "N - i" into an offset.
      const U64 address = static_cast<U32>(start + offsets[lane]);
      if (address + bytes > lds.size()) throw Fault("an access outside the workgroup's LDS");
      location = {&lds[address], MemoryKind::consistent};
    });
  }

  std::span<LaneAccess> all() { return {accesses_.data(), count_}; }

  template <class Visit>
  void for_each(const Wave& wave, Visit visit) {
    LaneAccess* next = accesses_.data();
    wave.for_active_lanes([&](int lane) { visit(lane, *next++); });
  }

 private:
  std::array<LaneAccess, kMaxLanes> accesses_;
  std::size_t count_ = 0;
};

void write_loaded(Wave& wave, Operand destination, LaneAccesses& lanes, const Transfer& transfer) {
  if (4U * destination.registers != std::max(transfer.bytes, 4U))
    throw Fault("a destination of the wrong size");
  destination.field = transfer.field;
  destination.keeps_other_bits = true;
  for (int word = 0; word < destination.registers; ++word, ++destination.first_register) {
    Lanes<U32> words;
    lanes.for_each(wave, [&](int lane, const LaneAccess& access) {
      const U32 bits = access.words[word];
      words.bits[lane] = transfer.is_signed ? sign_extend(bits, 8 * transfer.bytes) : bits;
    });
    wave.write(destination, words);
  }
}

void read_stored(Wave& wave, const Operand& source, LaneAccesses& lanes, const Transfer& transfer) {
  lanes.for_each(wave, [&](int lane, LaneAccess& access) {
    for (int word = 0; 4U * word < transfer.bytes; ++word)
      access.words[word] = wave.vgpr(source, word, lane) >> transfer.field.shift;
  });
}

Semantics load_lanes(Space space, const Transfer& transfer) {
  return [space, transfer](Wave& wave, const Instruction& instruction) {
    LaneAccesses lanes(wave, instruction, instruction[1], instruction.offset, space, transfer.bytes,
                       Access::load);
    wave.unit.load(lanes.all(), transfer.bytes, instruction.scope);
    write_loaded(wave, instruction[0], lanes, transfer);
  };
}

Semantics store_lanes(Space space, const Transfer& transfer) {
  return [space, transfer](Wave& wave, const Instruction& instruction) {
    LaneAccesses lanes(wave, instruction, instruction[0], instruction.offset, space, transfer.bytes,
                       Access::store);
    read_stored(wave, instruction[1], lanes, transfer);
    wave.unit.store(wave, lanes.all(), transfer.bytes, instruction.scope);
  };
}

// The two places in LDS of an instruction that has two offsets, which count elements.
std::array<LaneAccesses, 2> locate_pair(Wave& wave, const Instruction& instruction,
                                        const Operand& vgpr, unsigned bytes, Access access) {
  const auto locate = [&](I64 offset) {
    return LaneAccesses(wave, instruction, vgpr, offset * bytes, Space::lds, bytes, access);
  };
  return {locate(instruction.offset), locate(instruction.second_offset)};
}

Semantics load_pair(const Transfer& transfer) {
  return [transfer](Wave& wave, const Instruction& instruction) {
    Operand half = instruction[0];
    half.registers /= 2;
    for (LaneAccesses& lanes :
         locate_pair(wave, instruction, instruction[1], transfer.bytes, Access::load)) {
      wave.unit.load(lanes.all(), transfer.bytes, instruction.scope);
      write_loaded(wave, half, lanes, transfer);
      half.first_register += half.registers;
    }
  };
}

Semantics store_pair(const Transfer& transfer) {
  return [transfer](Wave& wave, const Instruction& instruction) {
    std::size_t source = 1;
    for (LaneAccesses& lanes :
         locate_pair(wave, instruction, instruction[0], transfer.bytes, Access::store)) {
      read_stored(wave, instruction[source++], lanes, transfer);
      wave.unit.store(wave, lanes.all(), transfer.bytes, instruction.scope);
    }
  };
}

// The operands are "address, data". An atomic that returns the old value has a destination first.
// A comparing atomic has the expected value behind its data.
template <class T>
Semantics atomic(Space space, T (*update)(T old, T data, T expected)) {
  return [space, update](Wave& wave, const Instruction& instruction) {
    const bool returns = instruction.operands.size() > (space == Space::global ? 3 : 2);
    LaneAccesses lanes(wave, instruction, instruction[returns ? 1 : 0], instruction.offset, space,
                       sizeof(T), Access::store);
    Operand source = instruction[returns ? 2 : 1];
    const Lanes<T> data = wave.read<T>(source);
    source.first_register += source.registers - static_cast<int>(sizeof(T) / 4);
    const Lanes<T> expected = wave.read<T>(source);
    Lanes<T> old;
    lanes.for_each(wave, [&](int lane, LaneAccess& access) {
      if (reinterpret_cast<std::uintptr_t>(access.location.address) % sizeof(T) != 0)
        throw Fault("a misaligned atomic");
      wave.unit.load({&access, 1}, sizeof(T), instruction.scope);
      std::memcpy(&old.bits[lane], access.words.data(), sizeof(T));
      const T updated = update(old[lane], data[lane], expected[lane]);
      std::memcpy(access.words.data(), &updated, sizeof(T));
      wave.unit.store_now(access, sizeof(T), instruction.scope);
    });
    if (returns) wave.write(instruction[0], old);
  };
}

// The operands are "destination, base, offset".
U64 scalar_address(const Wave& wave, const Instruction& instruction) {
  const Operand& offset = instruction[2];
  return wave.read_scalar<U64>(instruction[1]) + instruction.offset +
         (offset.kind == Operand::Kind::integer ? offset.integer : wave.read_scalar<U32>(offset));
}

// The hardware ignores the address's two low bits.
U32 load_scalar(Wave& wave, U64 address) {
  return wave.unit.load_scalar(wave.workgroup.memory.locate(address & ~U64{3}, 4, Access::load));
}

void load_scalars(Wave& wave, const Instruction& instruction) {
  const U64 address = scalar_address(wave, instruction);
  for (int word = 0; word < instruction[0].registers; ++word)
    wave.sgpr(instruction[0].first_register + word) = load_scalar(wave, address + 4 * word);
}

void load_scalar_byte(Wave& wave, const Instruction& instruction) {
  const U64 address = scalar_address(wave, instruction);
  wave.write_scalar<U32>(instruction[0], load_scalar(wave, address) >> address % 4 * 8 & 0xff);
}

void add_atomics(InstructionTable& table, Space space, std::string_view name) {
  table.add("*_atomic_add *_atomic_add_u32", name,
            atomic(space, +[](U32 old, U32 data, U32 /*expected*/) { return old + data; }));
  table.add(
      "*_atomic_cmpswap_x2 *_atomic_cmpswap_b64", name,
      atomic(space, +[](U64 old, U64 data, U64 expected) { return old == expected ? data : old; }));
}

// The older instructions have no scope, and concern all lines of one level.
void add_fences(InstructionTable& table) {
  using Level = ComputeUnit::Level;
  const auto invalidate = [](Level level) {
    return [level](Wave& wave, const Instruction& /*instruction*/) {
      wave.unit.invalidate(level, Scope::system);
    };
  };
  table.add("buffer_wbinvl1 buffer_wbinvl1_vol buffer_gl0_inv", invalidate(Level::l0));
  table.add("buffer_gl1_inv", invalidate(Level::l1));
  table.add("buffer_invl2", invalidate(Level::l2));
  table.add("buffer_inv global_inv", [](Wave& wave, const Instruction& instruction) {
    for (const Level level : {Level::l0, Level::l1, Level::l2})
      wave.unit.invalidate(level, instruction.scope);
  });
  table.add("buffer_wbl2 global_wb", [](Wave& wave, const Instruction& instruction) {
    const bool has_no_scope = instruction.text == "buffer_wbl2";
    wave.unit.write_back(wave, has_no_scope ? Scope::system : instruction.scope);
  });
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
  table.add("s_load_u8", load_scalar_byte);
  for (const Transfer& transfer : {Transfer{"b32", 4}, Transfer{"b64", 8}}) {
    table.add("ds_read2_* ds_load_2addr_*", transfer.suffixes, load_pair(transfer));
    table.add("ds_write2_* ds_store_2addr_*", transfer.suffixes, store_pair(transfer));
  }
  add_atomics(table, Space::flat, "flat");
  add_atomics(table, Space::global, "global");
  add_fences(table);
}

}  // namespace gloo_rocm::amd_isa
