// The functions of the API that need no communicator: the version, names, logging and tools.

#include <utility>

#include "gloo_rocm/core/device.h"
#include "gloo_rocm/core/settings.h"
#include "gloo_rocm/log.h"
#include "gloo_rocm/reduce/rules.h"
#include "gloo_rocm/sized_options.h"
#include "gloo_rocm/status/client.h"
#include "gloo_rocm/status/survey.h"
#include "gloo_rocm/tools.h"
#include "gloo_rocm/version.h"
#include "support/log.h"
#include "support/names.h"
#include "support/parse.h"
#include "support/remote_error.h"
#include "support/text.h"
#include "transport/fabric/cards.h"

namespace gloo_rocm {

const char* version() noexcept {
  return kVersion;
}

std::string_view to_string(DataType type) noexcept {
  return name_of(type);
}

std::string_view to_string(ReduceOp op) noexcept {
  return name_of(op);
}

std::string_view to_string(Transport transport) noexcept {
  return name_of(transport);
}

std::string_view to_string(Algorithm algorithm) noexcept {
  return name_of(algorithm);
}

void set_log_level(LogLevel level) {
  if (!is_enumerator(level)) {
    refuse("set_log_level: level", concat(static_cast<int>(level)),
           concat("one of ", join(kNames<LogLevel>, ", ")));
  }
  fix_log_level(level);
}

void set_log_callback(std::function<void(LogLevel, std::string_view)> callback) {
  redirect_log(std::move(callback));
}

namespace tools {

static_assert(kMaxRanks == gloo_rocm::kMaxRanks);

const char* why_undefined(DataType type, ReduceOp op) noexcept {
  return gloo_rocm::why_undefined(type, op);
}

RunningJobs ask_running_jobs(std::chrono::milliseconds timeout) try {
  return ask_status_servers(checked_status_timeout(timeout));
} catch (const std::exception&) {
  rethrow_as_error();
}

FabricInfo fabric_info() {
  if constexpr (GLOO_ROCM_HAS_FABRIC) return describe_libfabric();
  throw Error("gloo_rocm was built without libfabric. Build it with -DUSE_LIBFABRIC=ON.");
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

}  // namespace tools
}  // namespace gloo_rocm
