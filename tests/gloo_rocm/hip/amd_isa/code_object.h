// Takes one target's code object out of an offload bundle, and loads its kernels with the tools of
// the compiler that built them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tests/fixtures/temporary_directory.h"
#include "tests/gloo_rocm/hip/amd_isa/kernel.h"

namespace gloo_rocm::amd_isa {

/// Why the interpreter cannot run code for a target such as "gfx90a:xnack+". Empty if it can.
std::string why_not_interpretable(std::string_view target);

class CodeObject {
 public:
  /// `bundle` points to an offload bundle, which may be compressed.
  CodeObject(const char* bundle, std::string_view target);

  std::vector<std::string> kernel_names() const;

  /// What llvm-objdump prints for the kernel.
  std::string disassemble(const std::string& name) const;

  /// The kernel, with the instructions of `listing`.
  Kernel load(const std::string& name, std::string_view listing) const;

 private:
  struct Entry {
    std::uint64_t address = 0;
    std::uint64_t bytes = 0;
    KernelDescriptor descriptor = {};
    std::vector<Parameter> parameters;
  };

  void read_symbols(const std::string& image);
  void read_metadata();
  const Entry& entry(const std::string& name) const;

  TemporaryDirectory directory_;
  std::string path_;
  int generation_;
  std::map<std::string, Entry> kernels_;
};

}  // namespace gloo_rocm::amd_isa
