#include "gloo_rocm/settings.h"

#include <optional>
#include <string>
#include <string_view>

#include "gloo_rocm/error.h"
#include "rendezvous/launcher.h"
#include "support/deadline.h"
#include "support/interfaces.h"
#include "support/names.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

// A variable that an option overrides is not read, so a fault in it does no harm.
template <class Value, class Parse>
void merge(Value& value, const std::optional<Value>& option, const char* variable, Parse parse) {
  if (option) {
    value = *option;
  } else if (const auto text = read_variable(variable)) {
    value = parse(variable, *text);
  }
}

void check(const Options& options) {
  if (options.transport && !is_enumerator(*options.transport)) {
    refuse("Options::transport", concat(static_cast<int>(*options.transport)),
           concat("one of ", join(kNames<Transport>, ", ")));
  }
  if (options.timeout && options.timeout->count() <= 0) {
    refuse("Options::timeout", describe(*options.timeout), "a time above zero");
  }
}

std::vector<Endpoint> resolve_addresses(const std::optional<std::string>& option) {
  const char* setting = option ? "Options::interfaces" : "GLOO_SOCKET_IFNAME";
  const std::string selection = option ? *option : read_variable(setting).value_or("");
  if (trim(selection).empty()) return {};
  return select_interfaces(setting, selection, list_interfaces());
}

}  // namespace

Settings resolve_settings(const Options& options) {
  check(options);
  const Placement placement = find_placement(options.rank, options.size, kMaxRanks);
  Settings settings;
  settings.rank = placement.rank;
  settings.size = placement.size;
  merge(settings.transport, options.transport, "GLOO_ROCM_TRANSPORT", parse_enum<Transport>);
  merge(settings.timeout, options.timeout, "GLOO_ROCM_TIMEOUT", parse_duration);
  merge(settings.ordered, options.ordered, "GLOO_ROCM_ORDERED", parse_boolean);
  settings.addresses = resolve_addresses(options.interfaces);
  return settings;
}

}  // namespace gloo_rocm
