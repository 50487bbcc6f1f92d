// Finds the GPU library. A shared build loads it on demand, so that a program which never passes a
// device buffer needs no GPU runtime.

#include <dlfcn.h>

#include <atomic>
#include <string>

#include "gloo_rocm/core/device.h"
#include "gloo_rocm/error.h"
#include "gloo_rocm/version.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using Entry = decltype(&gloo_rocm_device_backend);

#if defined(GLOO_ROCM_HIP_LINKED)

Entry find_entry() {
  return gloo_rocm_device_backend;
}

#else

constexpr const char* kRemedy =
    "Build gloo_rocm with -DUSE_ROCM=ON (or -DUSE_CUDA=ON), or install its GPU package.";

#if defined(GLOO_ROCM_HIP_LIBRARY)

// The directory of libgloo_rocm, which the string that version() returns lies in.
std::string library_directory() {
  Dl_info info{};
  const std::string path = ::dladdr(version(), &info) != 0 ? info.dli_fname : "";
  return path.substr(0, path.rfind('/') + 1);
}

Entry find_entry() {
  std::string problem;
  for (const std::string& directory : {library_directory(), std::string()}) {
    // Never closed: GPU runtimes do not survive being unloaded.
    void* library = ::dlopen((directory + GLOO_ROCM_HIP_LIBRARY).c_str(), RTLD_NOW | RTLD_LOCAL);
    void* entry = library != nullptr ? ::dlsym(library, "gloo_rocm_device_backend") : nullptr;
    if (entry != nullptr) return reinterpret_cast<Entry>(entry);
    if (problem.empty()) problem = ::dlerror();  // NOLINT(concurrency-mt-unsafe): it is per thread.
  }
  throw DeviceError(concat("cannot load the GPU library (", problem, "). ", kRemedy));
}

#else

Entry find_entry() {
  throw DeviceError(concat("this build has no GPU support. ", kRemedy));
}

#endif
#endif

const DeviceBackend& load() {
  const DeviceBackend* backend = find_entry()(version());
  if (backend == nullptr) {
    throw DeviceError(concat("the GPU library is of another release than gloo_rocm ", version()));
  }
  return *backend;
}

}  // namespace

// Not a static's initializer: if that throws, GCC's thread sanitizer leaves other threads asleep.
const DeviceBackend& device_backend() {
  static std::atomic<const DeviceBackend*> backend;
  if (backend == nullptr) backend = &load();
  return *backend;
}

}  // namespace gloo_rocm
