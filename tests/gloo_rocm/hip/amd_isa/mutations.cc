#include "tests/gloo_rocm/hip/amd_isa/mutations.h"

#include <algorithm>
#include <vector>

#include "tests/gloo_rocm/hip/amd_isa/instruction_table.h"

namespace gloo_rocm::amd_isa {
namespace {

constexpr std::uint64_t kSeeds = 10;

bool has_part(const Instruction& instruction, std::string_view part) {
  return instruction.mnemonic.find(part) != std::string::npos;
}

bool is_write_back(const Instruction& instruction) {
  return instruction.mnemonic == "buffer_wbl2" || instruction.mnemonic == "global_wb";
}

bool is_invalidation(const Instruction& instruction) {
  return has_part(instruction, "_inv") || has_part(instruction, "_wbinv");
}

bool is_barrier(const Instruction& instruction) {
  return has_part(instruction, "s_barrier");
}

bool is_global_access(const Instruction& instruction) {
  return (has_part(instruction, "global_") || has_part(instruction, "flat_")) &&
         !is_write_back(instruction) && !is_invalidation(instruction);
}

// A far branch adds a constant to the address that it has from s_getpc_b64.
std::uint64_t far_target(const Instruction* branch) {
  while (branch->mnemonic != "s_getpc_b64") --branch;
  const Instruction* addition = branch;
  while (!has_part(*addition, "s_add_")) ++addition;
  return branch->address + 4 + static_cast<std::int32_t>((*addition)[2].integer);
}

// For each instruction, whether some path from it meets a barrier before it accesses global memory.
std::vector<bool> find_paths_to_barriers(const std::vector<Instruction>& code) {
  std::vector<std::vector<std::size_t>> predecessors(code.size() + 1);
  std::vector<std::size_t> left;
  for (std::size_t i = 0; i < code.size(); ++i) {
    const std::string& mnemonic = code[i].mnemonic;
    if (is_barrier(code[i])) left.push_back(i);
    if (is_global_access(code[i]) || mnemonic == "s_endpgm") continue;
    const bool is_far = mnemonic == "s_setpc_b64";
    if (!is_far && mnemonic != "s_branch") predecessors[i + 1].push_back(i);
    if (!is_far && !has_part(code[i], "branch")) continue;
    const std::uint64_t address = is_far ? far_target(&code[i]) : code[i].branch_target();
    const auto target = std::ranges::lower_bound(code, address, {}, &Instruction::address);
    predecessors[target - code.begin()].push_back(i);
  }
  std::vector<bool> is_on_path(code.size());
  while (!left.empty()) {
    const std::size_t next = left.back();
    left.pop_back();
    if (!is_on_path[next])
      left.insert(left.end(), predecessors[next].begin(), predecessors[next].end());
    is_on_path[next] = true;
  }
  return is_on_path;
}

// A mutation that finds nothing to change would prove nothing.
void change_if(Kernel& kernel, const std::function<bool(const Instruction&)>& is_chosen,
               void (*change)(Instruction&)) {
  int changed = 0;
  for (Instruction& instruction : kernel.code) {
    if (!is_chosen(instruction)) continue;
    change(instruction);
    ++changed;
  }
  if (changed == 0) throw Fault("a mutation has found nothing to change in ", kernel.name);
}

void drop_if(Kernel& kernel, const std::function<bool(const Instruction&)>& is_chosen) {
  change_if(kernel, is_chosen, [](Instruction& instruction) {
    instruction.semantics = &instruction_table().find("s_nop")->semantics;
  });
}

}  // namespace

void drop_releases(Kernel& kernel) {
  drop_if(kernel,
          [](const Instruction& each) { return each.awaits_stores || is_write_back(each); });
}

void drop_waits_before_barriers(Kernel& kernel) {
  const std::vector<bool> leads_to_barrier = find_paths_to_barriers(kernel.code);
  drop_if(kernel, [&](const Instruction& each) {
    return each.awaits_stores && leads_to_barrier[&each - kernel.code.data()];
  });
}

void drop_write_backs(Kernel& kernel) {
  drop_if(kernel, is_write_back);
}

void drop_invalidations(Kernel& kernel) {
  drop_if(kernel, is_invalidation);
}

void drop_barriers(Kernel& kernel) {
  drop_if(kernel, is_barrier);
}

Mutation drop(std::string mnemonic) {
  return [mnemonic = std::move(mnemonic)](Kernel& kernel) {
    drop_if(kernel, [&](const Instruction& each) { return each.mnemonic == mnemonic; });
  };
}

void narrow_fences(Kernel& kernel) {
  change_if(
      kernel,
      [](const Instruction& each) {
        return (is_write_back(each) || is_invalidation(each)) && each.scope == Scope::system;
      },
      [](Instruction& fence) { fence.scope = Scope::device; });
}

void cache_all_loads(Kernel& kernel) {
  change_if(
      kernel,
      [](const Instruction& each) {
        return has_part(each, "_load_") && each.scope > Scope::compute_unit;
      },
      [](Instruction& load) { load.scope = Scope::compute_unit; });
}

void require_waits_after_write_backs(Kernel& kernel) {
  const Instruction* unawaited = nullptr;
  for (const Instruction& instruction : kernel.code) {
    // A write-back within a shader engine, which clang 19 puts before barriers, concerns no cache.
    if (is_write_back(instruction) && instruction.scope != Scope::shader_engine)
      unawaited = &instruction;
    if (instruction.awaits_stores) unawaited = nullptr;
    if (unawaited != nullptr && (is_global_access(instruction) || is_barrier(instruction)))
      throw Fault("no wait between '", unawaited->text, "' and '", instruction.text, "'");
  }
}

testing::AssertionResult is_always_right(const Scenario& scenario, Conditions conditions) {
  for (conditions.seed = 0; conditions.seed < kSeeds; ++conditions.seed) {
    if (testing::AssertionResult result = scenario(conditions); !result)
      return result << " (seed " << conditions.seed << ")";
  }
  return testing::AssertionSuccess();
}

}  // namespace gloo_rocm::amd_isa
