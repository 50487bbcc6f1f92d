// A fuzz target: a parser and its seeds. scripts/fuzz builds all targets into one program.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace gloo_rocm::fuzz {

struct FuzzTarget {
  std::string name;

  /// May throw Error. Any other exception is a finding.
  void (*parse)(const std::string& input);

  /// Inputs that `parse` must accept, or else the fuzzer would be stuck at the parser's first
  /// check.
  std::vector<std::string> seeds;
};

std::vector<FuzzTarget> dispatch_targets();
std::vector<FuzzTarget> frame_targets();
std::vector<FuzzTarget> message_targets();
std::vector<FuzzTarget> store_targets();
std::vector<FuzzTarget> setting_targets();

/// For what must hold of any input that a parser has accepted.
inline void expect(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "It does not hold that %s.\n", property);
  std::abort();
}

/// `recode` decodes a message and encodes it again. The first time may normalise it.
template <class Recode>
void expect_round_trip(const std::string& input, Recode recode) {
  const std::string once = recode(input);
  try {
    expect(recode(once) == once, "a message survives being passed on");
  } catch (const std::exception&) {
    expect(false, "what the encoder writes can be decoded");
  }
}

}  // namespace gloo_rocm::fuzz
