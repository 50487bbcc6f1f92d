// The state of a wave and of its workgroup, and the reading and writing of operands.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <vector>

#include "tests/gloo_rocm/hip/amd_isa/caches.h"
#include "tests/gloo_rocm/hip/amd_isa/kernel.h"
#include "tests/gloo_rocm/hip/amd_isa/memory.h"
#include "tests/gloo_rocm/hip/amd_isa/values.h"

namespace gloo_rocm::amd_isa {

/// Registers and LDS start with this byte, so that a kernel cannot rely on zeros.
constexpr std::byte kGarbage{0xcd};

/// Completes each time that all waves of a workgroup have arrived or ended.
class Barrier {
 public:
  void add_wave() { ++waves_; }
  void remove_wave() {
    --waves_;
    complete_if_full();
  }

  /// Returns the number of the completion that the wave must wait for.
  U64 arrive() {
    const U64 awaited = completions_ + 1;
    ++arrivals_;
    complete_if_full();
    return awaited;
  }

  bool has_completed(U64 awaited) const { return completions_ >= awaited; }

 private:
  void complete_if_full() {
    if (arrivals_ < waves_) return;
    arrivals_ = 0;
    ++completions_;
  }

  int waves_ = 0;
  int arrivals_ = 0;
  U64 completions_ = 0;
};

/// What the waves of one block share.
struct Workgroup {
  Kernel& kernel;
  Memory& memory;
  int gpu;
  unsigned launch;  ///< Counts the launches of the machine from 0.
  unsigned id;
  std::vector<std::byte> lds;
  Barrier barrier = {};
};

class Wave {
 public:
  enum class State {
    running,
    sleeping,  ///< Another wave should have a turn.
    at_barrier,
    ended,
  };

  Wave(Workgroup& group, ComputeUnit& home, int vgprs);

  /// Executes the next instruction. A Fault names the instruction.
  void step();

  /// Whether the next instruction waits for stores that are still under way.
  bool is_about_to_wait() const;

  /// Continues at the instruction that has this address.
  void jump(U64 address);

  int size() const { return size_; }

  /// Reads an SGPR or a constant.
  template <class T>
  T read_scalar(const Operand& source) const {
    return from_bits<T>(read_scalar_bits(source, kFormatOf<T>));
  }

  template <class T>
  void write_scalar(const Operand& destination, T value) {
    write_scalar_bits(destination, kFormatOf<T>, to_bits(value));
  }

  /// A mask has a bit for each lane, and so takes one or two SGPRs.
  U64 read_mask(const Operand& source) const;
  void write_mask(const Operand& destination, U64 mask);

  /// Reads a VGPR, or gives every lane the value of an SGPR or a constant.
  template <class T>
  Lanes<T> read(const Operand& source) const {
    return {read_bits(source, kFormatOf<T>)};
  }

  /// Writes the active lanes of a VGPR.
  template <class T>
  void write(const Operand& destination, const Lanes<T>& values) {
    write_bits(destination, kFormatOf<T>, values.bits);
  }

  /// One word of an operand of any length, without modifiers, whether or not the lane is active.
  U32& vgpr(const Operand& operand, int word, int lane);
  U32& sgpr(int number) { return sgprs_.at(number); }

  template <class Visit>
  void for_active_lanes(Visit visit) const {
    for (U64 left = read_mask(kExec); left != 0; left &= left - 1) visit(std::countr_zero(left));
  }

  Workgroup& workgroup;
  ComputeUnit& unit;
  State state = State::running;
  bool scc = false;
  U64 awaited_completion = 0;  ///< Of the barrier. It is 0 unless the wave has arrived there.

 private:
  using Vgpr = std::array<U32, kMaxLanes>;

  void execute(Instruction& instruction);
  U64 read_scalar_bits(const Operand& source, Format format) const;
  void write_scalar_bits(const Operand& destination, Format format, U64 bits);
  LaneBits read_bits(const Operand& source, Format format) const;
  void write_bits(const Operand& destination, Format format, const LaneBits& bits);

  int size_;
  std::size_t next_ = 0;
  std::array<U32, kSgprs> sgprs_;
  std::vector<Vgpr> vgprs_;
};

}  // namespace gloo_rocm::amd_isa
