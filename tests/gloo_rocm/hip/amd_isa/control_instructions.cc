// Branches, barriers, waits, and the end of a wave.

#include "tests/gloo_rocm/hip/amd_isa/instruction_table.h"

namespace gloo_rocm::amd_isa {
namespace {

Semantics branch_if(bool (*is_taken)(const Wave&)) {
  return [is_taken](Wave& wave, const Instruction& instruction) {
    if (is_taken(wave)) wave.jump(instruction.branch_target());
  };
}

void end_program(Wave& wave, const Instruction& /*instruction*/) {
  wave.state = Wave::State::ended;
  wave.workgroup.barrier.remove_wave();
}

// A waiting wave repeats its instruction once the barrier has completed.
void wait_at_barrier(Wave& wave, const Instruction& instruction) {
  if (wave.awaited_completion == 0) throw Fault("a wait at a barrier that was not signalled");
  if (wave.workgroup.barrier.has_completed(wave.awaited_completion)) {
    wave.awaited_completion = 0;
  } else {
    wave.jump(instruction.address);
    wave.state = Wave::State::at_barrier;
  }
}

void require_workgroup_barrier(const Wave& wave, const Instruction& instruction) {
  if (wave.read_scalar<I16>(instruction[0]) != -1) throw Fault("a named barrier is not modelled");
}

void add_barriers(InstructionTable& table) {
  table.add("s_barrier", [](Wave& wave, const Instruction& instruction) {
    if (wave.awaited_completion == 0) wave.awaited_completion = wave.workgroup.barrier.arrive();
    wait_at_barrier(wave, instruction);
  });
  table.add("s_barrier_signal", [](Wave& wave, const Instruction& instruction) {
    require_workgroup_barrier(wave, instruction);
    wave.awaited_completion = wave.workgroup.barrier.arrive();
  });
  table.add("s_barrier_wait", [](Wave& wave, const Instruction& instruction) {
    require_workgroup_barrier(wave, instruction);
    wait_at_barrier(wave, instruction);
  });
}

}  // namespace

void add_control_instructions(InstructionTable& table) {
  table.add("s_branch", branch_if([](const Wave& /*wave*/) { return true; }));
  table.add("s_cbranch_scc0", branch_if([](const Wave& w) { return !w.scc; }));
  table.add("s_cbranch_scc1", branch_if([](const Wave& w) { return w.scc; }));
  table.add("s_cbranch_vccz", branch_if([](const Wave& w) { return w.read_mask(kVcc) == 0; }));
  table.add("s_cbranch_vccnz", branch_if([](const Wave& w) { return w.read_mask(kVcc) != 0; }));
  table.add("s_cbranch_execz", branch_if([](const Wave& w) { return w.read_mask(kExec) == 0; }));
  table.add("s_cbranch_execnz", branch_if([](const Wave& w) { return w.read_mask(kExec) != 0; }));
  // These two make the branches that are too far for the others.
  table.add("s_getpc_b64", [](Wave& wave, const Instruction& instruction) {
    wave.write_scalar<U64>(instruction[0], instruction.address + 4);
  });
  table.add("s_setpc_b64", [](Wave& wave, const Instruction& instruction) {
    wave.jump(wave.read_scalar<U64>(instruction[0]));
  });
  table.add("s_endpgm", end_program);
  add_barriers(table);

  table.add("s_sleep", [](Wave& wave, const Instruction& /*instruction*/) {
    wave.state = Wave::State::sleeping;
  });
  table.add("s_sendmsg", [](Wave& /*wave*/, const Instruction& instruction) {
    if (instruction[0].integer != kDeallocateVgprs) throw Fault("this message is not modelled");
  });

  table.add_without_operands("s_waitcnt s_waitcnt_vscnt s_wait_storecnt s_wait_storecnt_dscnt",
                             [](Wave& wave, const Instruction& instruction) {
                               if (instruction.awaits_stores) wave.unit.complete_all_of(wave);
                             });
  // All but stores and write-backs complete before the next instruction starts.
  table.add_without_effect(
      "s_waitcnt_depctr s_wait_alu s_wait_kmcnt s_wait_dscnt s_wait_loadcnt s_wait_loadcnt_dscnt "
      "s_wait_samplecnt s_wait_bvhcnt s_nop s_delay_alu");
  table.add_without_effect("s_clause s_inst_prefetch s_set_inst_prefetch_distance");
}

}  // namespace gloo_rocm::amd_isa
