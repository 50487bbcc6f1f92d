#include "gloo_rocm/hip/architecture.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>
#include <vector>

#include "support/text.h"

namespace gloo_rocm {
namespace {

std::vector<std::string_view> split_at(std::string_view text, char separator) {
  std::vector<std::string_view> result;
  for (std::size_t start = 0; start <= text.size(); start += result.back().size() + 1) {
    result.push_back(text.substr(start, text.find(separator, start) - start));
  }
  return result;
}

// Each generic target, with the starts of the names of the processors that it covers.
constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kFamilies{{
    {"gfx9-generic", "gfx900,gfx902,gfx904,gfx906,gfx909,gfx90c"},
    {"gfx9-4-generic", "gfx94,gfx950"},
    {"gfx10-1-generic", "gfx101"},
    {"gfx10-3-generic", "gfx103"},
    {"gfx11-generic", "gfx110,gfx115"},
    {"gfx12-generic", "gfx120"},
    {"gfx12-5-generic", "gfx125"},
}};

bool covers(std::string_view target, std::string_view processor) {
  for (const auto& [generic, members] : kFamilies) {
    if (generic != target) continue;
    for (const std::string_view start : split_at(members, ',')) {
      if (processor.starts_with(start)) return true;
    }
  }
  return target == processor || target == "amdgcnspirv";
}

// Code built without a feature's suffix runs with the feature on or off.
bool runs_on_amd(std::string_view target, std::string_view architecture) {
  const std::vector<std::string_view> wanted = split_at(target, ':');
  const std::vector<std::string_view> present = split_at(architecture, ':');
  return covers(wanted.front(), present.front()) &&
         std::all_of(wanted.begin() + 1, wanted.end(), [&present](std::string_view feature) {
           return std::ranges::count(present, feature) > 0;
         });
}

// Machine code runs on later GPUs of its generation, and PTX on all later GPUs. The suffix "a"
// ties the code to one GPU, and "f" to one generation.
bool runs_on_nvidia(std::string_view target, std::string_view number) {
  int built = 0;
  int present = 0;
  const char* rest = std::from_chars(target.data(), target.data() + target.size(), built).ptr;
  const std::string_view suffix = target.substr(rest - target.data());
  std::from_chars(number.data(), number.data() + number.size(), present);
  if (built == 0 || built > present) return false;
  if (suffix.starts_with('a')) return built == present;
  return built / 10 == present / 10 || !(suffix.starts_with('f') || suffix == "-real");
}

}  // namespace

bool runs_on(std::string_view target, std::string_view architecture) {
  return architecture.starts_with("sm_") ? runs_on_nvidia(target, architecture.substr(3))
                                         : runs_on_amd(target, architecture);
}

bool any_runs_on(std::string_view targets, std::string_view architecture) {
  return std::ranges::any_of(split_at(targets, ','), [&](std::string_view target) {
    return runs_on(target, architecture);
  });
}

std::string describe_targets(std::string_view targets) {
  return join(split_at(targets, ','), ", ");
}

std::string option_to_build_for(std::string_view targets, std::string_view architecture) {
  const std::string_view processor = split_at(architecture, ':').front();
  std::vector<std::string_view> wanted = split_at(targets, ',');
  // A compiler refuses one processor both with and without feature suffixes.
  std::erase_if(
      wanted, [&](std::string_view target) { return split_at(target, ':').front() == processor; });
  wanted.push_back(processor);
  return concat("-DGLOO_ROCM_ARCH=\"", join(wanted, ";"), "\"");
}

}  // namespace gloo_rocm
