// libFuzzer's entry points. It leaves arguments that start with two dashes to the program:
//
//     fuzz --seeds=<directory>                writes each target's seeds to <directory>/<target>
//     fuzz --target=<name> <flag or input>... fuzzes a target, or repeats a finding
#include <netdb.h>

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <sys/stat.h>

#include "gloo_rocm/error.h"
#include "support/text.h"
#include "tests/fuzz/target.h"

namespace gloo_rocm::fuzz {
namespace {

void (*chosen_parser)(const std::string&) = nullptr;

std::vector<FuzzTarget> all_targets() {
  std::vector<FuzzTarget> all;
  for (const auto list :
       {dispatch_targets, frame_targets, message_targets, store_targets, setting_targets}) {
    for (const FuzzTarget& target : list()) all.push_back(target);
  }
  return all;
}

void write_seeds(const FuzzTarget& target, std::string_view parent) {
  const std::string directory = concat(parent, "/", target.name);
  ::mkdir(directory.c_str(), 0777);
  for (std::size_t i = 0; i < target.seeds.size(); ++i) {
    const std::string& seed = target.seeds[i];
    try {
      target.parse(seed);
    } catch (const Error& error) {
      expect(false, concat(target.name, " accepts seed ", i, ": ", error.what()).c_str());
    }
    std::FILE* file = std::fopen(concat(directory, "/seed-", i).c_str(), "wb");
    expect(file != nullptr && std::fwrite(seed.data(), 1, seed.size(), file) == seed.size() &&
               std::fclose(file) == 0,
           "a seed can be written");
  }
}

void obey(std::string_view argument) {
  const std::string_view value = argument.substr(argument.find('=') + 1);
  for (const FuzzTarget& target : all_targets()) {
    if (argument.starts_with("--seeds=")) write_seeds(target, value);
    if (argument.starts_with("--target=") && value == target.name) chosen_parser = target.parse;
  }
  if (argument.starts_with("--seeds=")) std::exit(0);
  if (chosen_parser != nullptr) return;
  std::fprintf(
      stderr, "The first argument must be --seeds=<directory> or --target=<one of: %s>\n",
      join(all_targets(), ", ", [](const FuzzTarget& target) { return target.name; }).c_str());
  std::exit(2);
}

}  // namespace
}  // namespace gloo_rocm::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer and the linker choose these names.
extern "C" {

int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  gloo_rocm::fuzz::obey(*count > 1 ? (*arguments)[1] : "");
  return 0;
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    gloo_rocm::fuzz::chosen_parser({reinterpret_cast<const char*>(data), size});
  } catch (const gloo_rocm::Error&) {
    // Refusing an input is what a parser is for.
  }
  return 0;
}

int __real_getaddrinfo(const char* host, const char* port, const addrinfo* hints, addrinfo** found);

// No input may reach a name server, so every name is unknown.
int __wrap_getaddrinfo(const char* host, const char* port, const addrinfo* hints,
                       addrinfo** found) {
  addrinfo numeric = *hints;
  numeric.ai_flags |= AI_NUMERICHOST;
  return __real_getaddrinfo(host, port, &numeric, found);
}
}
// NOLINTEND(readability-identifier-naming)
