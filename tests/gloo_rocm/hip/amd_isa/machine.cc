#include "tests/gloo_rocm/hip/amd_isa/machine.h"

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
  refuse_if(descriptor.wants_block_z(), "a block's index in z");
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
    if (parameter.kind == "hidden_block_count_y") set(&grid.rows);
    if (parameter.kind == "hidden_group_size_x") set(&grid.threads_per_block);
    if (parameter.kind == "hidden_remainder_x") set(&kNoPartialBlock);
  }
  return segment;
}

int count_vgprs(const Kernel& kernel) {
  int count = kernel.descriptor.thread_indices();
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
  const bool has_ids_in_ttmps = kernel.generation >= 12;
  const int first_id = kernel.descriptor.user_sgprs();
  const unsigned row_length = packet.grid_size[0] / packet.workgroup_size[0];
  wave.sgpr(has_ids_in_ttmps ? kFirstTtmp + 9 : first_id) = wave.workgroup.id % row_length;
  if (kernel.descriptor.wants_block_y())
    wave.sgpr(has_ids_in_ttmps ? kFirstTtmp + 7 : first_id + 1) = wave.workgroup.id / row_length;

  U64 active = 0;
  for (int lane = 0; lane < wave.size() && first_thread + lane < packet.workgroup_size[0]; ++lane) {
    // The y and the z are 0. Newer GPUs have them in the upper bits of the first register.
    for (int index = 0; index < kernel.descriptor.thread_indices(); ++index)
      wave.vgpr({Operand::Kind::vgpr, index, 1}, 0, lane) = index == 0 ? first_thread + lane : 0;
    active |= U64{1} << lane;
  }
  wave.write_mask(kExec, active);
}

}  // namespace

std::vector<Cache>& Machine::l2_caches_of(int gpu) {
  const Cache empty(layout_.l2, Cache::Policy::write_back, nullptr);
  return l2_caches_.try_emplace(gpu, layout_.l2_caches, empty).first->second;
}

void Machine::launch(Queue queue, Kernel& kernel, Grid grid, const void* const* arguments,
                     Memory memory) {
  require_modelled(kernel);
  const DispatchPacket packet{
      .workgroup_size = {static_cast<std::uint16_t>(grid.threads_per_block), 1, 1},
      .grid_size = {grid.blocks * grid.threads_per_block, grid.rows, 1}};
  const bool is_first = std::ranges::count(launches_, queue, &Launch::queue) == 0;
  Launch& launch =
      launches_.emplace_back(Launch{launched_++, queue, kernel, grid, std::move(memory), packet,
                                    make_kernarg_segment(kernel, grid, arguments)});
  launch.memory.allow_loads(&launch.packet, sizeof launch.packet);
  launch.memory.allow_loads(launch.kernarg_segment.data(), launch.kernarg_segment.size());
  if (is_first) start(std::prev(launches_.end()));
}

// A kernel starts with an acquire and ends with a release, both only at device scope. Each block
// gets caches of its own up to L2, so no block's fence ever helps another block there.
void Machine::start(std::list<Launch>::iterator launch) {
  constexpr CacheScopes kOfOneEngine{Scope::shader_engine, Scope::shader_engine,
                                     Scope::shader_engine};
  Kernel& kernel = launch->kernel;
  std::vector<Cache>& l2_caches = l2_caches_of(launch->queue.gpu);
  for (Cache& l2 : l2_caches) l2.invalidate(Scope::device);
  const std::size_t first_l2 = random_() % l2_caches.size();
  const int vgprs = count_vgprs(kernel);
  const std::vector lds(kernel.descriptor.group_segment_fixed_size, kGarbage);
  for (unsigned block = 0; block < launch->grid.blocks * launch->grid.rows; ++block) {
    Cache& l2 = l2_caches[(first_l2 + block) % l2_caches.size()];
    Cache* shader_array_cache = nullptr;
    if (layout_.has_shader_array_cache) {
      shader_array_cache = &launch->shader_array_caches.emplace_back(
          kOfOneEngine, Cache::Policy::write_through, &l2);
    }
    const std::size_t first_unit = busy_units_.size();
    for (int unit = 0; unit < layout_.units_per_block; ++unit)
      busy_units_.push_back(&launch->units.emplace_back(shader_array_cache, l2));
    Workgroup& group = launch->workgroups.emplace_back(
        Workgroup{kernel, launch->memory, launch->queue.gpu, launch->number, block, lds});
    for (unsigned thread = 0; thread < launch->grid.threads_per_block;
         thread += kernel.descriptor.wave_size()) {
      ComputeUnit& unit = *busy_units_[first_unit + random_() % layout_.units_per_block];
      Wave& wave = launch->waves.emplace_back(group, unit, vgprs);
      initialize(wave, launch->packet, launch->kernarg_segment.data(), thread);
      group.barrier.add_wave();
      live_waves_.push_back({&wave, launch});
    }
  }
  launch->live_waves = launch->waves.size();
}

void Machine::end(std::list<Launch>::iterator launch) {
  for (ComputeUnit& unit : launch->units) {
    while (unit.queued() > 0) unit.complete(unit.queued() - 1);
    std::erase(busy_units_, &unit);
  }
  const Queue queue = launch->queue;
  for (Cache& l2 : l2_caches_of(queue.gpu)) l2.write_back(Scope::device);
  stall_ = {};
  launches_.erase(launch);
  const auto next = std::ranges::find(launches_, queue, &Launch::queue);
  if (next != launches_.end()) start(next);
}

// One stall in four holds nothing, so that even the last wave gets its turns.
void Machine::begin_stall(const Wave& wave) {
  stall_ = {.turns_left = std::uint64_t{1} << random_() % 14};
  const std::uint64_t extent = random_() % 4;
  if (extent == 0) stall_.wave = &wave;
  if (extent == 1) stall_.workgroup = &wave.workgroup;
  if (extent == 2) stall_.gpu = wave.workgroup.gpu;
}

// Without stalls, all ranks would keep nearly the same pace.
bool Machine::is_stalled(const Wave& wave) {
  if (stall_.turns_left == 0) begin_stall(wave);
  --stall_.turns_left;
  return stall_.wave == &wave || stall_.workgroup == &wave.workgroup ||
         stall_.gpu == wave.workgroup.gpu;
}

// Short turns split a wave's accesses, and long turns let a wave get far ahead of the others. A
// stall does most harm right after a signal, on which others then act.
std::uint64_t Machine::give_turn(LiveWave& live, std::uint64_t most_steps) {
  Wave& wave = *live.wave;
  most_steps = std::min(most_steps, std::uint64_t{1} << random_() % 9);
  std::uint64_t steps = 0;
  for (wave.state = Wave::State::running;
       steps < most_steps && wave.state == Wave::State::running;) {
    const std::size_t queued = wave.unit.queued();
    wave.step();
    ++steps;
    if (wave.unit.queued() > queued && wave.unit.is_single_word(queued) && random_() % 8 == 0) {
      begin_stall(wave);
      break;
    }
    // Some waits are long. Otherwise a wait that comes too late would nearly always be in time.
    if (wave.is_about_to_wait() && random_() % 16 == 0) {
      live.waits_until = turns_ + (std::uint64_t{1024} << random_() % 5);
      break;
    }
  }
  steps_taken_ += steps;
  return steps;
}

// A store that no wave waits for still arrives. A signal does most harm when it overtakes the data,
// so stores of a single word are the fastest.
void Machine::complete_a_store() {
  ComputeUnit& unit = *busy_units_[random_() % busy_units_.size()];
  if (unit.queued() == 0) return;
  const std::size_t index = random_() % unit.queued();
  if (unit.is_single_word(index) || random_() % 32 == 0) unit.complete(index);
}

bool Machine::advance(std::uint64_t steps, const std::function<bool(const Workgroup&)>& is_held) {
  while (steps > 0 && !live_waves_.empty()) {
    LiveWave& live = live_waves_[random_() % live_waves_.size()];
    Wave& wave = *live.wave;
    if (++turns_ < live.waits_until || is_stalled(wave)) continue;
    if (is_held && is_held(wave.workgroup)) {
      --steps;
      continue;
    }
    if (wave.state == Wave::State::at_barrier &&
        !wave.workgroup.barrier.has_completed(wave.awaited_completion))
      continue;
    steps -= give_turn(live, steps);
    if (random_() % 2 == 0) complete_a_store();
    if (wave.state != Wave::State::ended) continue;
    const auto launch = live.launch;
    live = live_waves_.back();
    live_waves_.pop_back();
    if (--launch->live_waves == 0) end(launch);
  }
  return live_waves_.empty();
}

void Machine::finish(std::uint64_t max_steps) {
  if (!advance(max_steps)) {
    throw Fault("a wave has not ended after ", max_steps, " steps, in ",
                live_waves_.front().wave->workgroup.kernel.name);
  }
  for (auto& [gpu, l2_caches] : l2_caches_) {
    for (Cache& l2 : l2_caches) l2.write_back(Scope::system);
  }
  l2_caches_.clear();
}

}  // namespace gloo_rocm::amd_isa
