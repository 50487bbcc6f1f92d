#include "gloo_rocm/core/settings.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "gloo_rocm/error.h"
#include "rendezvous/launcher.h"
#include "support/deadline.h"
#include "support/interfaces.h"
#include "support/log.h"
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
  if (options.rails && (*options.rails < 0 || *options.rails > kMaxRails))
    refuse("Options::rails", concat(*options.rails), concat("0 to ", kMaxRails));
}

int parse_rails(std::string_view setting, std::string_view text) {
  const std::vector<std::string_view> words = split(text, ",;");
  const bool is_automatic = words.size() == 1 && to_lower(words[0]) == "auto";
  return is_automatic ? 0 : parse_integer(setting, text, 0, kMaxRails);
}

// A setting's text, and the name that it was given under.
struct Given {
  std::string setting;
  std::string text;
};

// The option, or else the first of the variables that is set. The text is empty if none is.
Given find(const char* name, const std::optional<std::string>& option,
           std::initializer_list<const char*> variables) {
  if (option) return {concat("Options::", name), std::string(trim(*option))};
  for (const char* variable : variables) {
    if (const auto text = read_variable(variable)) return {variable, *text};
  }
  return {};
}

ListenConfig resolve_listen_config(const Options& options) {
  ListenConfig config;
  if (const auto [setting, text] = find("interfaces", options.interfaces, {"GLOO_SOCKET_IFNAME"});
      !text.empty()) {
    const std::vector<InterfaceAddress> available = list_interfaces();
    config.addresses = select_interfaces(setting, text, available);
    config.are_named = !text.starts_with('^');
    if (config.are_named) config.interfaces = put_interfaces_first(config.addresses, available);
  }
  if (const auto [setting, text] = find("ports", options.ports, {"GLOO_ROCM_PORTS"});
      !text.empty()) {
    config.ports = parse_ports(setting, text);
  }
  const auto [setting, text] = find("advertise", options.advertise, {"GLOO_ROCM_ADVERTISE"});
  config.advertised = parse_advertised(setting, text);
  return config;
}

Credentials resolve_credentials(const Options& options) {
  const auto path = [](Given given) {
    // Messages show paths, and this may be a private key.
    if (given.text.find("-----") != std::string::npos ||
        given.text.find('\n') != std::string::npos) {
      throw InvalidArgument(given.setting + " must be the path of a file, not its contents.");
    }
    return NamedFile{std::move(given.setting), std::move(given.text)};
  };
  Credentials credentials{
      .secret = find("secret", options.secret, {"GLOO_ROCM_SECRET"}).text,
      .certificate = path(find("tls_cert", options.tls_cert,
                               {"GLOO_ROCM_TLS_CERT", "GLOO_DEVICE_TRANSPORT_TCP_TLS_CERT"})),
      .key = path(find("tls_key", options.tls_key,
                       {"GLOO_ROCM_TLS_KEY", "GLOO_DEVICE_TRANSPORT_TCP_TLS_PKEY"})),
      .authorities = {}};
  // PyTorch has a variable for a file and one for a directory, and both may be set.
  for (const char* torchs :
       {"GLOO_DEVICE_TRANSPORT_TCP_TLS_CA_FILE", "GLOO_DEVICE_TRANSPORT_TCP_TLS_CA_PATH"}) {
    const Given ca = find("tls_ca", options.tls_ca, {"GLOO_ROCM_TLS_CA", torchs});
    const bool is_new =
        credentials.authorities.empty() || credentials.authorities[0].path != ca.text;
    if (!ca.text.empty() && is_new) credentials.authorities.push_back(path(ca));
  }

  // Half a configuration must not pass for none, which would mean plaintext.
  if (credentials.is_empty() && !options.secret && std::getenv("GLOO_ROCM_SECRET") != nullptr) {
    throw InvalidArgument("GLOO_ROCM_SECRET is set, but blank. Unset it to run without a secret.");
  }
  const auto lacks = [](const NamedFile& given, const char* what, const char* variable) {
    throw InvalidArgument(concat(given.setting, "=", given.path, " is set, but no ", what, ". Set ",
                                 variable, " too."));
  };
  if (credentials.has_certificate()) {
    if (credentials.authorities.empty()) lacks(credentials.certificate, "CA", "GLOO_ROCM_TLS_CA");
    if (credentials.key.path.empty()) credentials.key = credentials.certificate;
  } else if (!credentials.key.path.empty()) {
    lacks(credentials.key, "certificate", "GLOO_ROCM_TLS_CERT");
  } else if (!credentials.authorities.empty()) {
    lacks(credentials.authorities[0], "certificate", "GLOO_ROCM_TLS_CERT");
  }
  return credentials;
}

// A log's line and a trace's row have to hold the name.
std::string resolve_name(const Options& options) {
  constexpr std::size_t kLongestName = 128;
  const std::string name(trim(options.name.value_or("")));
  const auto is_control = [](unsigned char letter) { return letter < ' ' || letter == 0x7f; };
  if (std::ranges::any_of(name, is_control))
    throw InvalidArgument("Options::name has a control character, such as a line break.");
  if (name.size() > kLongestName) {
    throw InvalidArgument(
        concat("Options::name has ", name.size(), " bytes, but may have only ", kLongestName, "."));
  }
  return name;
}

// A trace numbers a rank's process with the rank plus one.
void check_global_ranks(std::vector<int> ranks, int size) {
  if (ranks.empty()) return;
  if (std::ssize(ranks) != size) {
    throw InvalidArgument(concat("Options::global_ranks has the length ", ranks.size(),
                                 ", but the group's size is ", size, "."));
  }
  std::ranges::sort(ranks);
  for (const int rank : {ranks.front(), ranks.back()}) {
    if (rank < 0 || rank == INT_MAX)
      refuse("Options::global_ranks", concat(rank), concat("0 to ", INT_MAX - 1));
  }
  if (const auto twice = std::ranges::adjacent_find(ranks); twice != ranks.end())
    throw InvalidArgument(concat("Options::global_ranks has the rank ", *twice, " twice."));
}

void check_transport(const Settings& settings) {
  const auto require = [](bool is_built_in, std::string_view use, const char* library,
                          const char* option) {
    if (is_built_in) return;
    throw InvalidArgument(concat(use, ", but gloo_rocm was built without ", library,
                                 ". Build it with -D", option, "=ON."));
  };
  if (settings.transport == Transport::uv) {
    require(GLOO_ROCM_HAS_UV, "the transport is uv", "libuv", "USE_LIBUV");
  }
  if (settings.transport == Transport::fabric) {
    require(GLOO_ROCM_HAS_FABRIC, "the transport is fabric", "libfabric", "USE_LIBFABRIC");
  } else if (settings.transport == Transport::automatic && !settings.cards.empty()) {
    require(GLOO_ROCM_HAS_FABRIC, concat(settings.cards_setting, " is set"), "libfabric",
            "USE_LIBFABRIC");
  }
  const char* demand = nullptr;
  if (settings.transport == Transport::tls) {
    demand = "the transport is tls";
  } else if (settings.transport == Transport::automatic &&
             to_lower(read_variable("GLOO_DEVICE_TRANSPORT").value_or("")).find("tls") !=
                 std::string::npos) {
    demand = "GLOO_DEVICE_TRANSPORT asks for TLS";
  }
  if (demand == nullptr && settings.credentials.is_empty()) return;
  require(GLOO_ROCM_HAS_TLS, demand != nullptr ? demand : "a secret or a certificate is set",
          "OpenSSL", "USE_TCP_OPENSSL_LINK");
  if (settings.credentials.is_empty()) {
    throw InvalidArgument(concat(demand,
                                 ", but there is nothing to authenticate with. Set "
                                 "GLOO_ROCM_SECRET, or GLOO_ROCM_TLS_CERT, _KEY and _CA."));
  }
}

}  // namespace

Settings resolve_settings(const Options& options) {
  read_log_level();
  check(options);
  const Given job = find("job", options.job, {"GLOO_ROCM_JOB"});
  const Placement placement =
      find_placement(options.rank, options.size,
                     job.setting.empty() ? std::nullopt : std::optional(job.text), kMaxRanks);
  Settings settings;
  settings.rank = placement.rank;
  settings.size = placement.size;
  check_global_ranks(options.global_ranks, settings.size);
  settings.label = {resolve_name(options), options.global_ranks};
  settings.job = placement.job;
  settings.job_for_newcomers =
      job.setting.empty() ? JobId::presumed(placement.job.name()) : JobId(job.text);
  settings.launcher_key = placement.launcher_key;
  settings.launcher_ambiguity = placement.ambiguity;
  merge(settings.trusts_network, options.trust_network, "GLOO_ROCM_TRUST_NETWORK", parse_boolean);
  merge(settings.transport, options.transport, "GLOO_ROCM_TRANSPORT", parse_enum<Transport>);
  merge(settings.timeout, options.timeout, "GLOO_ROCM_TIMEOUT", parse_duration);
  merge(settings.ordered, options.ordered, "GLOO_ROCM_ORDERED", parse_boolean);
  merge(settings.gpu_ipc, options.gpu_ipc, "GLOO_ROCM_GPU_IPC", parse_boolean);
  merge(settings.rails, options.rails, "GLOO_ROCM_RAILS", parse_rails);
  if (const auto [setting, path] = find("tuning", options.tuning, {"GLOO_ROCM_TUNING"});
      !path.empty()) {
    settings.tuning = Tuning::load({setting, path});
  }
  const Given cards = find("cards", options.cards, {"GLOO_ROCM_CARDS"});
  settings.cards = cards.text;
  settings.cards_setting = cards.setting;
  settings.listen = resolve_listen_config(options);
  settings.credentials = resolve_credentials(options);
  check_transport(settings);
  if (const auto [setting, path] = find("trace", options.trace, {"GLOO_ROCM_TRACE"});
      !path.empty()) {
    settings.trace = Trace::open(setting, path, settings.traced_rank());
  }
  return settings;
}

// Settings that need what was not built in have been refused already.
Settings with_credentials_loaded(Settings settings) {
  if constexpr (GLOO_ROCM_HAS_TLS) {
    if (!settings.tls && !settings.credentials.is_empty())
      settings.tls = Tls::load(settings.credentials);
  }
  return settings;
}

// The launcher's numbers are tried first only for the sake of the job's name.
Settings resolve_settings_of_newcomer(Options options) {
  const std::vector<int> own_global_rank = std::exchange(options.global_ranks, {});
  if (own_global_rank.size() > 1) {
    throw InvalidArgument(concat("Options::global_ranks has the length ", own_global_rank.size(),
                                 ", but a newcomer gives only its own global rank."));
  }
  check_global_ranks(own_global_rank, 1);
  options.rank = options.size = std::nullopt;
  Settings settings;
  try {
    settings = resolve_settings(options);
  } catch (const InvalidArgument&) {
    options.rank = 0;
    options.size = 1;
    settings = resolve_settings(options);
  }
  settings.label.global_ranks = own_global_rank;
  return settings;
}

}  // namespace gloo_rocm
