#include "rccl/settings.h"

#include <algorithm>
#include <chrono>
#include <cstddef>

#include "gloo_rocm/error.h"
#include "gloo_rocm/log.h"
#include "support/parse.h"

namespace gloo_rocm::rccl {
namespace {

// RCCL has no timeouts, and programs that want one keep their own. A dead rank is noticed without
// one, but not a rank that has never started.
constexpr std::chrono::minutes kTimeToStart{30};
constexpr std::chrono::years kTimeForCall{1};

constexpr std::size_t kLongestName = 128;

bool has_own_timeout() {
  return read_variable("GLOO_ROCM_TIMEOUT").has_value();
}

// RCCL ignores a level that it does not know.
LogLevel level_of_nccl_debug() {
  const std::string level = to_lower(read_variable("NCCL_DEBUG").value_or(""));
  if (level == "warn") return LogLevel::warning;
  if (level == "info" || level == "abort") return LogLevel::info;
  return level == "trace" ? LogLevel::debug : LogLevel::off;
}

// Any name is valid to RCCL.
std::string printable_name(std::string name) {
  name.resize(std::min(name.size(), kLongestName));
  std::ranges::replace_if(name, [](unsigned char c) { return c < ' ' || c >= 0x7f; }, '?');
  return name;
}

}  // namespace

Config Config::with(const ncclConfig_t* given) const {
  Config config = *this;
  if (given != nullptr) {
    if (given->magic != NCCL_API_MAGIC || given->size < offsetof(ncclConfig_t, cgaClusterSize))
      throw InvalidArgument("the config has not been set to NCCL_CONFIG_INITIALIZER");
    if (given->blocking != NCCL_CONFIG_UNDEF_INT) {
      if (given->blocking != 0 && given->blocking != 1)
        throw InvalidArgument(concat("the config's blocking is ", given->blocking, ", not 0 or 1"));
      config.is_blocking = given->blocking == 1;
    }
    if (given->size >= offsetof(ncclConfig_t, collnetEnable) && given->commName != nullptr)
      config.name = printable_name(given->commName);
  }
  if (const auto text = read_variable("NCCL_COMM_BLOCKING"))
    config.is_blocking = parse_boolean("NCCL_COMM_BLOCKING", *text);
  return config;
}

Options start_options() {
  if (const LogLevel level = level_of_nccl_debug();
      level != LogLevel::off && !read_variable("GLOO_ROCM_LOG"))
    set_log_level(level);
  Options options;
  if (!has_own_timeout()) options.timeout = kTimeToStart;
  if (!read_variable("GLOO_SOCKET_IFNAME"))
    options.interfaces = read_variable("NCCL_SOCKET_IFNAME");
  return options;
}

CallOptions call_options() {
  return has_own_timeout() ? CallOptions{} : CallOptions{.timeout = kTimeForCall};
}

std::optional<std::string> fixed_store() {
  const std::optional<std::string> address = read_variable("NCCL_COMM_ID");
  return address ? std::optional("tcp://" + *address) : std::nullopt;
}

bool is_log_wanted() {
  const std::optional<std::string> own = read_variable("GLOO_ROCM_LOG");
  return own ? to_lower(*own) != "off" : level_of_nccl_debug() != LogLevel::off;
}

}  // namespace gloo_rocm::rccl
