// A communicator's settings once options, environment variables and defaults have been merged.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "control/listen_config.h"
#include "gloo_rocm/core/group_label.h"
#include "gloo_rocm/options.h"
#include "gloo_rocm/plan/tuning.h"
#include "rendezvous/job_id.h"
#include "rendezvous/stores/store_url.h"
#include "support/trace.h"
#include "transport/tls/tls.h"

namespace gloo_rocm {

/// The largest group. Plans and tile sizes are worked out for groups up to this size.
inline constexpr int kMaxRanks = 16384;

struct Settings {
  /// The number under which this rank's trace is filed.
  int traced_rank() const { return label.global_rank(rank).value_or(rank); }

  int rank = 0;
  int size = 1;
  Transport transport = Transport::automatic;
  std::chrono::milliseconds timeout = std::chrono::minutes(5);
  bool ordered = false;
  bool gpu_ipc = true;
  int rails = 0;  ///< 0 leaves it to the cores, cards and interfaces.
  std::string cards;
  std::string cards_setting;  ///< The name under which `cards` was given.
  Tuning tuning;
  GroupLabel label;

  ListenConfig listen;
  Credentials credentials;
  std::shared_ptr<const Tls> tls;  ///< Null without credentials, and until they are loaded.

  std::optional<StoreUrl> store;  ///< Where the group has met, if at a URL.
  JobId job;

  /// A name that a launcher has supplied is only presumed here, as newcomers may have no launcher.
  JobId job_for_newcomers;

  bool trusts_network = false;
  std::string launcher_key;        ///< The launcher's random key for the job, or empty.
  std::string launcher_ambiguity;  ///< For errors: which launchers disagree on the rank.

  /// Null when off. A trace that records nothing leaves no file.
  std::shared_ptr<Trace> trace;
};

/// Everything but the store. Throws InvalidArgument, naming the option or variable at fault.
Settings resolve_settings(const Options& options);

/// Sets `tls`, unless it is set. Throws InvalidArgument if the credentials cannot be used.
Settings with_credentials_loaded(Settings settings);

/// As resolve_settings(), for a process that needs no rank or size, since a group will give it
/// both. The label has at most one global rank, which is the newcomer's own.
Settings resolve_settings_of_newcomer(Options options);

}  // namespace gloo_rocm
