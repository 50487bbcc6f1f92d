#include "tests/gloo_rocm/hip/amd_isa/stream.h"

#include <cctype>
#include <map>
#include <utility>

#include "gloo_rocm/core/device.h"
#include "gloo_rocm/error.h"
#include "gloo_rocm/hip/kernels.h"
#include "tests/gloo_rocm/hip/amd_isa/code_object.h"

namespace gloo_rocm::amd_isa {
namespace {

// What clang passes to __hipRegisterFatBinary.
struct BundleWrapper {
  std::uint32_t magic;
  std::uint32_t version;
  const char* bundle;
};

struct Registry {
  std::vector<const char*> bundles;
  std::map<const void*, std::string> names;  // By the host address that stands for the kernel.
  std::map<std::string, CodeObject> code_objects;                 // By target.
  std::map<std::pair<std::string, std::string>, Kernel> kernels;  // By target and name.
};

Registry& registry() {
  static Registry registry;
  return registry;
}

// Loads the GPU library as a user's program does, and returns the bundle that it registers.
const char* library_bundle() {
  static const char* const kBundle = [] {
    const std::size_t before = registry().bundles.size();
    std::string complaint;
    try {
      device_backend().open(0);
    } catch (const DeviceError& error) {
      // The library registers its kernels before it makes calls that need a real GPU.
      complaint = error.what();
    }
    if (registry().bundles.size() != before + 1)
      throw Fault("the GPU library has not registered one bundle. ", complaint);
    const char* bundle = registry().bundles.back();
    // A shared library hides launch(), so this program has a second copy of the library's objects.
    // Registering that copy tells the names of the kernels that launch() asks for.
    register_kernels();
    return bundle;
  }();
  return kBundle;
}

// The code always comes from the library's bundle, never from the copy's.
const CodeObject& code_object_of(const std::string& target) {
  return registry().code_objects.try_emplace(target, library_bundle(), target).first->second;
}

int replace_all(std::string& listing, const Replacement& replacement) {
  int count = 0;
  for (std::size_t at = 0; (at = listing.find(replacement.from, at)) != listing.npos;) {
    if (std::isalnum(static_cast<unsigned char>(listing[at + replacement.from.size()])) != 0) {
      ++at;
      continue;
    }
    listing.replace(at, replacement.from.size(), replacement.to);
    at += replacement.to.size();
    ++count;
  }
  return count;
}

}  // namespace

Stream::Stream(std::string target, std::vector<Replacement> replacements, std::uint64_t seed)
    : machine(std::make_shared<Machine>(std::move(target), seed)),
      replacements_(std::move(replacements)) {
  library_bundle();
}

Stream::Stream(std::shared_ptr<Machine> shared_machine, int gpu, Mutation mutation)
    : machine(std::move(shared_machine)), gpu_(gpu), mutation_(std::move(mutation)) {
  library_bundle();
}

CancelToken Stream::next_token() {
  memory.allow_loads(&cancel_state.last_cancelled, sizeof cancel_state.last_cancelled);
  memory.allow_loads_and_stores(&cancel_state.last_started, sizeof cancel_state.last_started);
  memory.allow_loads_and_stores(&verdict_, sizeof verdict_);
  return {++last_launch_, &cancel_state, &verdict_};
}

Kernel& Stream::load(const std::string& name) {
  if (const auto found = changed_kernels_.find(name); found != changed_kernels_.end())
    return found->second;
  const CodeObject& code = code_object_of(machine->target());
  if (!replacements_.empty()) {
    std::string listing = code.disassemble(name);
    for (const Replacement& change : replacements_) replaced_ += replace_all(listing, change);
    return changed_kernels_[name] = code.load(name, listing);
  }
  auto& kernels = registry().kernels;
  const std::pair key(machine->target(), name);
  if (!kernels.contains(key)) kernels.emplace(key, code.load(name, code.disassemble(name)));
  if (!mutation_) return kernels.at(key);
  Kernel& changed = changed_kernels_[name] = kernels.at(key);
  mutation_(changed);
  return changed;
}

void Stream::launch(const void* function, Grid grid, const void* const* arguments) {
  const auto found = registry().names.find(function);
  if (found == registry().names.end()) throw Fault("a launch of an unregistered kernel");
  machine->launch({gpu_, this}, load(found->second), grid, arguments, std::exchange(memory, {}));
}

Coverage library_coverage(const std::string& target) {
  Coverage coverage;
  if (!registry().code_objects.contains(target)) return coverage;
  for (const std::string& name : code_object_of(target).kernel_names()) {
    const auto kernel = registry().kernels.find({target, name});
    if (kernel == registry().kernels.end() || !kernel->second.code.front().was_reached) {
      coverage.kernels_not_started.push_back(name);
      continue;
    }
    ++coverage.kernels_started;
    for (const Instruction& instruction : kernel->second.code) {
      ++coverage.instructions;
      if (instruction.was_reached) ++coverage.instructions_reached;
    }
  }
  return coverage;
}

}  // namespace gloo_rocm::amd_isa

namespace isa = gloo_rocm::amd_isa;

// NOLINTBEGIN(readability-identifier-naming): the names are HIP's.
#pragma GCC visibility push(default)
extern "C" {

// The library checks that it has code for the GPU, so the GPU claims to be the first target.
hipError_t hipGetDeviceCount(int* count) {
  *count = 1;
  return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int /*device*/) {
  *properties = {};
  const std::string_view targets = GLOO_ROCM_TARGETS;
  targets.copy(properties->gcnArchName, targets.find(','));
  return hipSuccess;
}

hipError_t hipRuntimeGetVersion(int* version) {
  *version = HIP_VERSION;
  return hipSuccess;
}

// On a machine that has a real GPU, this keeps the library from using that GPU.
hipError_t hipGetDevice(int* /*device*/) {
  return hipErrorNoDevice;
}

const void* __hipRegisterFatBinary(const isa::BundleWrapper* wrapper) {
  isa::registry().bundles.push_back(wrapper->bundle);
  return wrapper;
}

// Clang passes more arguments, which are of no use here.
void __hipRegisterFunction(const void* /*wrapper*/, const void* function, const char* name) {
  isa::registry().names[function] = name;
}

void __hipUnregisterFatBinary(const void* /*wrapper*/) {}

hipError_t hipLaunchKernel(const void* function, dim3 blocks, dim3 threads, void** arguments,
                           std::size_t shared_bytes, hipStream_t stream) {
  if (blocks.z * threads.y * threads.z != 1 || shared_bytes != 0)
    throw isa::Fault("dynamic LDS, threads in y or z, and blocks in z are not modelled");
  if (blocks.x == 0 || blocks.y == 0 || threads.x == 0) return hipErrorInvalidConfiguration;
  reinterpret_cast<isa::Stream*>(stream)->launch(function, {blocks.x, threads.x, blocks.y},
                                                 arguments);
  return hipSuccess;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
