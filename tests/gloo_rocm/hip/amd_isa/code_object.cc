#include "tests/gloo_rocm/hip/amd_isa/code_object.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <utility>

#include "support/parse.h"
#include "tests/gloo_rocm/hip/amd_isa/listing.h"
#include "tests/gloo_rocm/hip/amd_isa/tool.h"

namespace gloo_rocm::amd_isa {
namespace {

// The starts of the targets' names. gfx1250 is left out, since it differs much from gfx1200.
constexpr std::pair<std::string_view, int> kGenerations[] = {
    {"gfx9", 9}, {"gfx10", 10}, {"gfx11", 11}, {"gfx120", 12}, {"gfx12-generic", 12},
};

int generation_of(std::string_view target) {
  for (const auto& [start, generation] : kGenerations) {
    if (target.starts_with(start)) return generation;
  }
  return 0;
}

template <class T>
T read_at(const char* bytes, std::uint64_t offset) {
  T value;
  std::memcpy(&value, bytes + offset, sizeof value);
  return value;
}

void write_file(const std::string& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  if (!(file << bytes << std::flush)) throw Fault("cannot write ", path);
}

// An entry's ID is like "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+", with its features sorted.
bool is_entry_for(std::string_view id, std::string_view target) {
  const std::size_t dashes = id.find("--");
  return dashes != id.npos &&
         std::ranges::is_permutation(split(id.substr(dashes + 2), ":"), split(target, ":"));
}

// After the magic string comes the number of entries. Each entry has an offset, a size and an ID.
std::string extract_plain(const char* bundle, std::string_view target) {
  constexpr std::string_view kMagic = "__CLANG_OFFLOAD_BUNDLE__";
  if (std::string_view(bundle, kMagic.size()) != kMagic) throw Fault("not an offload bundle");
  const char* entry = bundle + kMagic.size() + 8;
  for (auto left = read_at<std::uint64_t>(bundle, kMagic.size()); left > 0; --left) {
    const std::string_view id(entry + 24, read_at<std::uint64_t>(entry, 16));
    if (is_entry_for(id, target))
      return {bundle + read_at<std::uint64_t>(entry, 0), read_at<std::uint64_t>(entry, 8)};
    entry += 24 + id.size();
  }
  throw Fault("the bundle has no code for ", target);
}

// The header has a version at byte 4, and from version 2 the size of the whole bundle at byte 8.
std::string extract_compressed(const char* bundle, std::string_view target,
                               const std::string& path) {
  const auto version = read_at<std::uint16_t>(bundle, 4);
  if (version != 2 && version != 3) throw Fault("a compressed bundle of version ", version);
  write_file(path, {bundle, version == 2 ? read_at<std::uint32_t>(bundle, 8)
                                         : read_at<std::uint64_t>(bundle, 8)});
  const std::string input = "--input=" + path;
  const std::string ids = output_of({GLOO_ROCM_OFFLOAD_BUNDLER, "--type=o", input, "--list"});
  for (const std::string_view id : split(ids, "\n")) {
    if (!is_entry_for(id, target)) continue;
    return output_of({GLOO_ROCM_OFFLOAD_BUNDLER, "--type=o", input, "--unbundle",
                      concat("--targets=", id), "--output=-"});
  }
  throw Fault("the bundle has no code for ", target);
}

}  // namespace

std::string why_not_interpretable(std::string_view target) {
  if (target == "amdgcnspirv")
    return "amdgcnspirv has no machine code until a GPU's runtime loads it";
  if (generation_of(target) == 0)
    return concat("the table of instructions does not know the generation of ", target);
  return "";
}

CodeObject::CodeObject(const char* bundle, std::string_view target)
    : path_(directory_.path() + "/code_object"), generation_(generation_of(target)) {
  if (generation_ == 0) throw Fault(why_not_interpretable(target).c_str());
  const std::string image = std::string_view(bundle, 4) == "CCOB"
                                ? extract_compressed(bundle, target, directory_.path() + "/bundle")
                                : extract_plain(bundle, target);
  if (!image.starts_with(ELFMAG)) throw Fault("the code for ", target, " is not an ELF file");
  write_file(path_, image);
  read_symbols(image);
  read_metadata();
}

// A kernel has a symbol for its code, and a symbol with the suffix ".kd" for its descriptor.
void CodeObject::read_symbols(const std::string& image) {
  const auto header = read_at<Elf64_Ehdr>(image.data(), 0);
  const auto section = [&](unsigned index) {
    return read_at<Elf64_Shdr>(image.data(), header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  for (unsigned index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr table = section(index);
    if (table.sh_type != SHT_DYNSYM) continue;
    for (std::uint64_t offset = 0; offset < table.sh_size; offset += sizeof(Elf64_Sym)) {
      const auto symbol = read_at<Elf64_Sym>(image.data(), table.sh_offset + offset);
      const std::string name = &image[section(table.sh_link).sh_offset + symbol.st_name];
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) {
        kernels_[name].address = symbol.st_value;
        kernels_[name].bytes = symbol.st_size;
      } else if (name.ends_with(".kd")) {
        const Elf64_Shdr home = section(symbol.st_shndx);
        kernels_[name.substr(0, name.size() - 3)].descriptor = read_at<KernelDescriptor>(
            image.data(), symbol.st_value - home.sh_addr + home.sh_offset);
      }
    }
  }
}

// The metadata is printed as YAML with sorted keys. So a parameter ends with ".value_kind", and a
// kernel's ".symbol" comes after its parameters.
void CodeObject::read_metadata() {
  const std::string notes = output_of({GLOO_ROCM_LLVM_READELF, "--notes", path_});
  std::vector<Parameter> parameters;
  Parameter parameter;
  for (const std::string_view line : split(notes, "\n")) {
    const std::vector<std::string_view> words = split(line, " ");
    if (words.size() < 2) continue;
    const std::string_view key = words[words.size() - 2];
    const std::string value(words.back());
    if (key == ".offset:") {
      parameter.offset = std::stoul(value);
    } else if (key == ".size:") {
      parameter.size = std::stoul(value);
    } else if (key == ".value_kind:") {
      parameter.kind = value;
      parameters.push_back(parameter);
    } else if (key == ".symbol:") {
      kernels_.at(value.substr(0, value.rfind(".kd"))).parameters = std::exchange(parameters, {});
    }
  }
}

const CodeObject::Entry& CodeObject::entry(const std::string& name) const {
  const auto found = kernels_.find(name);
  if (found == kernels_.end()) throw Fault("the code object has no kernel ", name);
  return found->second;
}

std::vector<std::string> CodeObject::kernel_names() const {
  std::vector<std::string> names;
  for (const auto& [name, kernel] : kernels_) names.push_back(name);
  return names;
}

// Giving addresses instead of the name leaves out the padding that follows the kernel.
std::string CodeObject::disassemble(const std::string& name) const {
  const Entry& kernel = entry(name);
  return output_of({GLOO_ROCM_LLVM_OBJDUMP, "-d", concat("--start-address=", kernel.address),
                    concat("--stop-address=", kernel.address + kernel.bytes), path_});
}

Kernel CodeObject::load(const std::string& name, std::string_view listing) const {
  const Entry& kernel = entry(name);
  return {name, generation_, kernel.descriptor, kernel.parameters,
          parse_listing(listing, generation_)};
}

}  // namespace gloo_rocm::amd_isa
