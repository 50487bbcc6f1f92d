#include "tests/gloo_rocm/hip/amd_isa/gpu.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace gloo_rocm::amd_isa {
namespace {

// The bits of kernel_code_properties that ask for a pointer in the first SGPRs.
constexpr unsigned kWantsScratchBuffer = 1;
constexpr unsigned kWantsDispatchPacket = 2;
constexpr unsigned kWantsQueue = 4;
constexpr unsigned kWantsKernargSegment = 8;

void require_modelled(const Kernel& kernel) {
  const KernelDescriptor& descriptor = kernel.descriptor;
  const auto refuse_if = [&](bool is_used, const char* feature) {
    if (is_used) throw Fault(feature, " is not modelled, but is needed by ", kernel.name);
  };
  refuse_if(!descriptor.has_ieee_modes(), "flushing subnormals or directed rounding");
  refuse_if(descriptor.private_segment_fixed_size != 0, "scratch memory");
  refuse_if(descriptor.kernarg_preload != 0, "preloading arguments");
  refuse_if(descriptor.wants_y_or_z(), "an index in y or z");
}

// From version 5 of code objects, blockDim and gridDim are hidden parameters. The other hidden
// parameters keep their garbage.
std::vector<std::byte> make_kernarg_segment(const Kernel& kernel, Grid grid,
                                            const void* const* arguments) {
  std::vector segment(kernel.descriptor.kernarg_size, kGarbage);
  for (const Parameter& parameter : kernel.parameters) {
    if (parameter.offset + parameter.size > segment.size())
      throw Fault("a parameter lies outside the kernarg segment of ", kernel.name);
    const auto set = [&](const void* value) {
      std::memcpy(&segment[parameter.offset], value, parameter.size);
    };
    constexpr unsigned kNoPartialBlock = 0;
    if (!parameter.kind.starts_with("hidden_")) set(*arguments++);
    if (parameter.kind == "hidden_block_count_x") set(&grid.blocks);
    if (parameter.kind == "hidden_group_size_x") set(&grid.threads_per_block);
    if (parameter.kind == "hidden_remainder_x") set(&kNoPartialBlock);
  }
  return segment;
}

int count_vgprs(const Kernel& kernel) {
  int count = 1;
  for (const Instruction& instruction : kernel.code) {
    for (const Operand& operand : instruction.operands) {
      if (operand.kind == Operand::Kind::vgpr)
        count = std::max(count, operand.first_register + operand.registers);
    }
  }
  return count;
}

// Sets the registers that tell a wave its arguments, its block and its threads.
void initialize(Wave& wave, const DispatchPacket& packet, const std::byte* kernarg_segment,
                unsigned first_thread) {
  const Kernel& kernel = wave.workgroup.kernel;
  const unsigned properties = kernel.descriptor.kernel_code_properties;
  Operand next{Operand::Kind::sgpr, (properties & kWantsScratchBuffer) != 0 ? 4 : 0, 2};
  const auto pass_if = [&](unsigned property, const void* pointer) {
    if ((properties & property) == 0) return;
    wave.write_scalar<U64>(next, reinterpret_cast<std::uintptr_t>(pointer));
    next.first_register += 2;
  };
  pass_if(kWantsDispatchPacket, &packet);
  pass_if(kWantsQueue, nullptr);
  pass_if(kWantsKernargSegment, kernarg_segment);
  wave.sgpr(kernel.generation >= 12 ? kFirstTtmp + 9 : kernel.descriptor.user_sgprs()) =
      wave.workgroup.id;

  U64 active = 0;
  for (int lane = 0; lane < wave.size() && first_thread + lane < packet.workgroup_size[0]; ++lane) {
    wave.vgpr({Operand::Kind::vgpr, 0, 1}, 0, lane) = first_thread + lane;
    active |= U64{1} << lane;
  }
  wave.write_mask(kExec, active);
}

}  // namespace

void Gpu::launch(Kernel& kernel, Grid grid, const void* const* arguments, Memory memory) {
  require_modelled(kernel);
  const DispatchPacket packet{
      .workgroup_size = {static_cast<std::uint16_t>(grid.threads_per_block), 1, 1},
      .grid_size = {grid.blocks * grid.threads_per_block, 1, 1}};
  Launch& launch = launches_.emplace_back(
      Launch{std::move(memory), packet, make_kernarg_segment(kernel, grid, arguments)});
  launch.memory.allow_loads(&launch.packet, sizeof launch.packet);
  launch.memory.allow_loads(launch.kernarg_segment.data(), launch.kernarg_segment.size());
  const int vgprs = count_vgprs(kernel);
  const std::vector lds(kernel.descriptor.group_segment_fixed_size, kGarbage);
  for (unsigned block = 0; block < grid.blocks; ++block) {
    Workgroup& group = launch.workgroups.emplace_back(Workgroup{kernel, launch.memory, block, lds});
    for (unsigned thread = 0; thread < grid.threads_per_block;
         thread += kernel.descriptor.wave_size()) {
      Wave& wave = launch.waves.emplace_back(group, vgprs);
      initialize(wave, launch.packet, launch.kernarg_segment.data(), thread);
      group.barrier.add_wave();
      live_waves_.push_back(&wave);
    }
  }
}

bool Gpu::advance(std::uint64_t steps, std::optional<unsigned> held) {
  while (steps > 0 && !live_waves_.empty()) {
    const std::size_t chosen = random_() % live_waves_.size();
    Wave& wave = *live_waves_[chosen];
    if (wave.workgroup.id == held) {
      --steps;
      continue;
    }
    // Short turns split a wave's accesses, and long turns let a wave get far ahead of the others.
    std::uint64_t turn = std::uint64_t{1} << random_() % 9;
    wave.state = Wave::State::running;
    for (; turn > 0 && steps > 0 && wave.state == Wave::State::running; --turn, --steps)
      wave.step();
    if (wave.state == Wave::State::ended) {
      live_waves_[chosen] = live_waves_.back();
      live_waves_.pop_back();
    }
  }
  if (!live_waves_.empty()) return false;
  launches_.clear();
  return true;
}

void Gpu::finish(std::uint64_t max_steps) {
  if (advance(max_steps)) return;
  throw Fault("a wave has not ended after ", max_steps, " steps, in ",
              live_waves_.front()->workgroup.kernel.name);
}

}  // namespace gloo_rocm::amd_isa
