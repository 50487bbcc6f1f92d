// Decodes instructions from the text that `llvm-objdump -d` prints. Reading text leaves the
// encodings, which change with each generation of GPUs, to the compiler's own tools.
#pragma once

#include <string_view>
#include <vector>

#include "tests/gloo_rocm/hip/amd_isa/instruction.h"

namespace gloo_rocm::amd_isa {

/// Throws a Fault for any unknown instruction, operand or modifier, even where no wave would reach.
std::vector<Instruction> parse_listing(std::string_view listing, int generation);

}  // namespace gloo_rocm::amd_isa
