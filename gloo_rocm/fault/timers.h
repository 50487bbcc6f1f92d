// Every time constant of failure handling, in one place, because they depend on each other.
#pragma once

#include <algorithm>
#include <chrono>

namespace gloo_rocm::timers {

using std::chrono::milliseconds;

/// How long a rank has to answer one query. That is enough for a diagnosis, but not for leaving the
/// rank out of a group.
inline constexpr milliseconds kQuery{400};

/// How long a rank must be silent before it is left out. TCP repeats a lost SYN after 1, 3 and 7 s.
inline constexpr milliseconds kSilence{10'000};

/// How long the sender of a notice waits for it to reach one rank, and to reach all ranks.
inline constexpr milliseconds kNotice{250};
inline constexpr milliseconds kAllNotices{2000};

/// A peer's link has closed. Wait this long for a notice of an earlier error, which may be why that
/// peer has left, before blaming the peer.
inline constexpr milliseconds kNoticeGrace{200};

/// For this long after a rank's death, a link that closes is blamed on that death.
inline constexpr milliseconds kBlameOnDeath{2000};

/// The most time that the diagnosis of a hang spends on asking ranks.
inline constexpr milliseconds kDiagnosis{700};

/// Wait this long before replacing a monitoring connection. When a job ends, its ranks leave at
/// about the same time, and need not look for each other.
inline constexpr milliseconds kBeforeReconnect{150};

/// A peer's monitoring connection has closed without a goodbye. Wait this long for the peer to
/// reconnect before declaring it dead.
inline constexpr milliseconds kReconnectGrace{600};

/// A rank that has reported a death waits this long for the broadcast before it reports again.
inline constexpr milliseconds kBetweenReports{150};

/// A rank that has broadcast deaths collects further reports for this long.
inline constexpr milliseconds kBetweenBroadcasts{100};

/// How long a monitoring connection may take to open: to a rank that is suspected, and to any
/// other.
inline constexpr milliseconds kConnectToSuspect{300};
inline constexpr milliseconds kConnectToMonitor{10'000};

/// How long a new group waits for this rank's monitoring connection before it goes on without.
inline constexpr milliseconds kFirstMonitor{400};

/// How long an agreement waits for a rank that a timeout has named, and how soon it asks a silent
/// rank again.
inline constexpr milliseconds kLastChance{500};

/// An agreement asks a rank that it waits for again after this pause, which then doubles. Notices
/// bring most news sooner.
inline constexpr milliseconds kFirstPause{50};
constexpr milliseconds next_pause(milliseconds pause) {
  return std::min(2 * pause, kSilence);
}

/// How long members and newcomers wait for each other in one step of starting a larger group.
inline constexpr milliseconds kStepOfGrowing = 3 * kSilence;

/// The ranks of shrink_to() get no notices, so they ask at least this often.
inline constexpr milliseconds kLongestRollCallPause{1000};

}  // namespace gloo_rocm::timers
