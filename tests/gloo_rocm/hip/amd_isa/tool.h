// Runs another program, and takes what it prints.
#pragma once

#include <cstdio>
#include <string>
#include <vector>

#include "tests/gloo_rocm/hip/amd_isa/fault.h"

namespace gloo_rocm::amd_isa {

/// The standard output of a command. Throws a Fault that holds the output if the command fails.
inline std::string output_of(const std::vector<std::string>& words) {
  const std::string command = join(words, " ", [](const std::string& word) {
    const auto escape = [](char letter) { return letter == '\'' ? "'\\''" : concat(letter); };
    return concat("'", join(word, "", escape), "'");
  });
  std::FILE* pipe = ::popen(command.c_str(), "r");
  if (pipe == nullptr) throw Fault("cannot start ", command);
  std::string output;
  char block[1 << 14];
  while (const std::size_t bytes = std::fread(block, 1, sizeof block, pipe))
    output.append(block, bytes);
  if (::pclose(pipe) != 0) throw Fault("this command failed: ", command, "\n", output);
  return output;
}

}  // namespace gloo_rocm::amd_isa
