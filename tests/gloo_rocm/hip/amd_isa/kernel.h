// A kernel that is ready to run: its instructions, and what it expects when a wave starts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "tests/gloo_rocm/hip/amd_isa/instruction.h"

namespace gloo_rocm::amd_isa {

/// The record from which a GPU starts a kernel. LLVM's "User Guide for AMDGPU Backend" defines it.
struct KernelDescriptor {
  int wave_size() const { return (kernel_code_properties >> 10 & 1) != 0 ? 32 : 64; }
  int user_sgprs() const { return static_cast<int>(compute_pgm_rsrc2 >> 1 & 31); }

  bool wants_block_y() const { return (compute_pgm_rsrc2 >> 8 & 1) != 0; }
  bool wants_block_z() const { return (compute_pgm_rsrc2 >> 9 & 1) != 0; }

  /// How many of threadIdx's x, y and z the kernel asks for.
  int thread_indices() const { return 1 + static_cast<int>(compute_pgm_rsrc2 >> 11 & 3); }

  /// Whether every float rounds to nearest even, and subnormals are kept.
  bool has_ieee_modes() const { return (compute_pgm_rsrc1 >> 12 & 0xff) == 0xf0; }

  std::uint32_t group_segment_fixed_size;
  std::uint32_t private_segment_fixed_size;
  std::uint32_t kernarg_size;
  std::uint32_t unused[9];
  std::uint32_t compute_pgm_rsrc1;
  std::uint32_t compute_pgm_rsrc2;
  std::uint16_t kernel_code_properties;
  std::uint16_t kernarg_preload;
  std::uint32_t reserved;
};
static_assert(sizeof(KernelDescriptor) == 64);

/// A place in the kernarg segment, as the code object's metadata describes it.
struct Parameter {
  std::size_t offset = 0;
  std::size_t size = 0;
  std::string kind;  ///< The runtime supplies the kinds that start with "hidden_".
};

struct Kernel {
  std::string name;
  int generation = 0;  ///< 9 for gfx90a, and 11 for gfx1100.
  KernelDescriptor descriptor = {};
  std::vector<Parameter> parameters;
  std::vector<Instruction> code;
};

}  // namespace gloo_rocm::amd_isa
