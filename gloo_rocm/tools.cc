#include "gloo_rocm/tools.h"

#include "gloo_rocm/core/device.h"
#include "gloo_rocm/core/settings.h"
#include "gloo_rocm/error.h"
#include "gloo_rocm/reduce/rules.h"
#include "gloo_rocm/sized_options.h"

namespace gloo_rocm::tools {

static_assert(kMaxRanks == gloo_rocm::kMaxRanks);

const char* why_undefined(DataType type, ReduceOp op) noexcept {
  return gloo_rocm::why_undefined(type, op);
}

std::chrono::milliseconds startup_timeout(const Options& given) {
  Options options = load_options(given);
  options.rank = 0;  // The timeout does not depend on the launcher.
  options.size = 1;
  try {
    return resolve_settings(options).timeout;
  } catch (const InvalidArgument&) {
    return options.timeout.value_or(Settings{}.timeout);
  }
}

const GpuRuntime& gpu_runtime() {
  return device_backend();
}

}  // namespace gloo_rocm::tools
