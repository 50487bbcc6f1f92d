// What a communicator has done so far, and what its ranks are doing now. docs/status.md explains
// how the times are measured.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gloo_rocm/chrono.h"

namespace gloo_rocm {

/// How long a status waits for the ranks' answers, unless the caller says otherwise.
inline constexpr std::chrono::milliseconds kStatusTimeout{3000};

/// One rank's counts since its communicator was made. They only grow.
struct Statistics {
  std::uint64_t collectives = 0;
  std::uint64_t collective_bytes = 0;  ///< The sizes of those calls, each with all its shares.
  std::uint64_t sends = 0;
  std::uint64_t sent_bytes = 0;
  std::uint64_t receives = 0;
  std::uint64_t received_bytes = 0;

  /// The time in which a call could not go on because of other ranks. Waits of under 50 µs are not
  /// counted.
  std::chrono::nanoseconds waited{};

  /// That time by the rank that was awaited. A wait for several ranks counts in full for each.
  std::map<int, std::chrono::nanoseconds> waited_for{};
};

struct RankStatus {
  enum class State : std::uint8_t {
    answered,
    silent,   ///< Its process is stopped, or cut off.
    gone,     ///< Its process has ended, or has destroyed this communicator.
    unknown,  ///< The time ran out before it could be asked.
  };

  std::string host{};
  int pid = 0;
  std::optional<int> global_rank{};  ///< As in Options::global_ranks.
  State state = State::unknown;

  // The rest is set only if the rank has answered.

  /// Such as "allreduce #1042 (float32 x 8, sum)", or empty. If the rank is in a call of another of
  /// its communicators, this is that call, and ends with that communicator's name.
  std::string call{};
  std::chrono::nanoseconds time_in_call{};

  /// The last collective, if `call` is empty.
  std::string last_call{};

  /// The ranks that it is waiting for, and for how long it has made no progress.
  std::vector<int> awaited{};
  std::chrono::nanoseconds time_waiting{};

  /// Why its communicator has failed, or empty.
  std::string error{};

  Statistics statistics{};
};

/// A rank that the others have kept waiting for, over about the last minute.
struct Straggler {
  int rank = 0;
  double share = 0;  ///< The part of that time which they have lost by it, from 0 to 1.
};

struct GroupStatus {
  std::string job;     ///< The job's name, or empty.
  std::string job_id;  ///< Tells this start of the job from all others. It is no secret.
  std::string name;    ///< As in the log: "world", "world/1:0" or Options::name.

  std::vector<RankStatus> ranks{};      ///< By rank.
  std::vector<Straggler> stragglers{};  ///< The worst comes first.

  /// What is wrong, in one sentence each. Empty if nothing is.
  std::vector<std::string> findings{};
};

}  // namespace gloo_rocm
