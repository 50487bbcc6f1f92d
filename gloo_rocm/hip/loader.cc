// Finds the GPU library. A shared build loads it on demand, so that a program which never passes a
// device buffer needs no GPU runtime.

#include <dlfcn.h>

#include <atomic>
#include <string>

#include "gloo_rocm/core/device.h"
#include "gloo_rocm/error.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using Entry = decltype(&gloo_rocm_device_backend);

[[maybe_unused]] constexpr const char* kRemedy =
    "Build gloo_rocm with -DUSE_ROCM=ON (or -DUSE_CUDA=ON), or install its GPU package.";

[[maybe_unused]] const DeviceBackend& enter(Entry entry, const std::string& gpu_file,
                                            const std::string& core_file) {
  if (const DeviceBackend* backend = entry(build_id(GLOO_ROCM_HEADER_HASH).c_str()))
    return *backend;
  throw DeviceError(concat("the GPU library ", gpu_file,
                           " is from another build of gloo_rocm than ", core_file,
                           ": their sources or C++ standard libraries differ. Install "
                           "both from one build."));
}

#if defined(GLOO_ROCM_HIP_LINKED)

const DeviceBackend& load_backend() {
  return enter(gloo_rocm_device_backend, "libgloo_rocm_hip.a", "libgloo_rocm.a");
}

#elif defined(GLOO_ROCM_HIP_LIBRARY)

std::string file_holding(const void* address) {
  Dl_info info{};
  return ::dladdr(address, &info) != 0 ? info.dli_fname : "";
}

// Tries the core's own directory, and then the usual search.
const DeviceBackend& load_backend() {
  const std::string core = file_holding(kRemedy);
  std::string problem;
  for (const std::string& directory : {core.substr(0, core.rfind('/') + 1), std::string()}) {
    // Never closed: GPU runtimes do not survive being unloaded.
    void* library = ::dlopen((directory + GLOO_ROCM_HIP_LIBRARY).c_str(), RTLD_NOW | RTLD_LOCAL);
    void* entry = library != nullptr ? ::dlsym(library, "gloo_rocm_device_backend") : nullptr;
    if (entry != nullptr) return enter(reinterpret_cast<Entry>(entry), file_holding(entry), core);
    if (problem.empty()) problem = ::dlerror();  // NOLINT(concurrency-mt-unsafe): it is per thread.
  }
  throw DeviceError(concat("cannot load the GPU library (", problem, "). ", kRemedy));
}

#else

const DeviceBackend& load_backend() {
  throw DeviceError(concat("this build has no GPU support. ", kRemedy));
}

#endif

}  // namespace

// Not a static's initializer: if that throws, GCC's thread sanitizer leaves other threads asleep.
const DeviceBackend& device_backend() {
  static std::atomic<const DeviceBackend*> backend;
  if (backend == nullptr) backend = &load_backend();
  return *backend;
}

}  // namespace gloo_rocm
