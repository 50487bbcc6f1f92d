#include "transport/fabric/library.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

#include "gloo_rocm/error.h"
#include "support/descriptor.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

bool is_from_libfabric(const struct sigaction& action) {
  Dl_info found{};
  if (::dladdr(reinterpret_cast<void*>(action.sa_handler), &found) == 0) return false;
  const std::string file = std::filesystem::path(found.dli_fname).filename();
  return file.find("-fi.so") != std::string::npos ||
         std::ranges::any_of(std::array{"libfabric.", "libinfinipath.", "libpsm"},
                             [&](const char* name) { return file.starts_with(name); });
}

// A symbol's version fixes the layout of the structs, whichever release is loaded.
template <class Function>
void find_function(Function& function, void* library, const char* name, const char* version) {
  function = reinterpret_cast<Function>(::dlvsym(library, name, version));
  if (function == nullptr) throw Error(concat("cannot use this libfabric: ", ::dlerror()));
}

Libfabric load_libfabric() {
  const KeptSignalHandlers handlers;
  // The system's search comes first, since a cluster's own build has the providers for its cards.
  void* library = ::dlopen("libfabric.so.1", RTLD_NOW);
  if (library == nullptr) library = ::dlopen(GLOO_ROCM_LIBFABRIC_FILE, RTLD_NOW);
  if (library == nullptr) {
    throw Error(concat("cannot load libfabric: ", ::dlerror(),
                       ". Install it (on Debian, libfabric1), or add it to LD_LIBRARY_PATH"));
  }
  // Before Linux 5.13, fork() is safe beside registered memory only after this call.
  if (void* prepare_for_fork = ::dlsym(library, "ibv_fork_init"))
    reinterpret_cast<int (*)()>(prepare_for_fork)();

  Libfabric functions{};
  find_function(functions.version, library, "fi_version", "FABRIC_1.0");
  find_function(functions.getinfo, library, "fi_getinfo", "FABRIC_1.3");
  find_function(functions.dupinfo, library, "fi_dupinfo", "FABRIC_1.3");
  find_function(functions.freeinfo, library, "fi_freeinfo", "FABRIC_1.3");
  find_function(functions.fabric, library, "fi_fabric", "FABRIC_1.1");
  find_function(functions.strerror, library, "fi_strerror", "FABRIC_1.0");
  return functions;
}

}  // namespace

const Libfabric& libfabric() {
  static const Libfabric functions = load_libfabric();
  return functions;
}

std::string describe_fabric_error(int code) {
  return code == FI_EMFILE ? describe_errno(EMFILE) : libfabric().strerror(code);
}

void check_fabric(int status, std::string_view action) {
  if (status < 0) throw Error(concat("cannot ", action, ": ", describe_fabric_error(-status)));
}

KeptSignalHandlers::KeptSignalHandlers() {
  for (int number = 1; number < NSIG; ++number) ::sigaction(number, nullptr, &before_[number]);
}

KeptSignalHandlers::~KeptSignalHandlers() {
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction now{};
    ::sigaction(number, nullptr, &now);
    if (now.sa_handler != before_[number].sa_handler && is_from_libfabric(now))
      ::sigaction(number, &before_[number], nullptr);
  }
}

}  // namespace gloo_rocm
