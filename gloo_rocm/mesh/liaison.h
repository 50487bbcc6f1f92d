// What the service thread does for one communicator: it makes its links, and finds the first cause
// of its failure.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "gloo_rocm/fault/diagnosis.h"
#include "gloo_rocm/mesh/linking.h"
#include "gloo_rocm/mesh/switchboard.h"

namespace gloo_rocm {

/// How long a notice may take to overtake the closing of a link.
inline constexpr std::chrono::milliseconds kNoticeGrace{200};

/// Why a communicator has failed.
struct Verdict {
  std::exception_ptr cause;  ///< A Failure, or any error of this rank's own.

  /// If another rank has found it: the first collective that did not end there.
  std::optional<std::uint32_t> sequence{};
};

/// What the engine has yet to hear.
struct News {
  std::vector<Connection> connections;
  std::optional<int> dead_rank;
  Verdict verdict;  ///< It comes once the other ranks have been told.
};

/// All but has_news() needs the service thread's lock. `bell` rings when there is news.
class Liaison final : public Errand {
 public:
  Liaison(Switchboard& switchboard, const Directory& directory, const Journal& journal, Bell& bell);
  ~Liaison() override;

  Switchboard& switchboard() const { return switchboard_; }
  const Directory& directory() const { return directory_; }
  const Journal& journal() const { return journal_; }

  bool has_news() const { return has_news_; }
  News take_news();

  /// See Linking. Neither does anything if the link has been made.
  void want(Traffic traffic, int peer, std::chrono::milliseconds timeout);
  void admit(Traffic traffic, int peer, Descriptor socket);

  // Each of these leads to the verdict, unless there is one already.

  /// This rank has found the cause.
  void conclude(const std::exception_ptr& cause) noexcept { adopt({cause}); }

  /// The same without a wait for the other ranks to be told.
  void abort(const std::exception_ptr& cause) noexcept;

  /// Stops this rank's calls at once, but gives a better cause time to come before it tells the
  /// others.
  void give_up(const std::exception_ptr& cause);

  /// As conclude(), after a while, since the rank at fault may only have left because of an earlier
  /// cause.
  void suspect(const LinkError& broken);

  /// The same once the ranks that a call has waited for have been asked.
  void investigate(const Overdue& overdue);

  /// Another rank has found it, at the collective with this number.
  void hear(const Failure& failure, std::uint32_t sequence);

  /// Asks the ranks that the current collective waits for whether it can still end.
  void probe() noexcept;

  /// A rank of the job has died. That need not be a failure.
  void mourn(int job_rank);

  /// All other ranks of the job have gone, which to a receive from any rank is like a death.
  void be_alone();

  /// The ranks that the verdict has found to be late.
  std::vector<int> late_ranks() const;

  /// Waits until no notice is on its way out.
  void finish_announcing(ServiceThread::Lock& lock);

  // For a Linking. The last two destroy it.
  bool has_failed() const { return verdict_.cause != nullptr; }
  std::shared_ptr<Segment> offer_memory(const Connection& connection);
  void deliver(Connection connection);
  void forget(Traffic traffic, int peer) { linkings_.at({traffic, peer}).reset(); }

  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& events) const override;

 private:
  Linking* linking(Traffic traffic, int peer);
  void hold_back(const std::exception_ptr& cause);
  void hear_suspect();
  void adopt(Verdict verdict) noexcept;
  Failure as_notice() const;
  std::vector<int> whom_to_tell(const Failure& notice) const;
  void publish_verdict() noexcept;
  void ring() noexcept;

  Switchboard& switchboard_;
  const Directory& directory_;
  const Journal& journal_;
  Bell& bell_;
  News news_;
  std::atomic<bool> has_news_ = false;

  std::map<std::pair<Traffic, int>, std::unique_ptr<Linking>> linkings_;  // Null once over.

  // What all links for collectives share.
  struct Arena {
    Descriptor memory;
    std::shared_ptr<Segment> segment;
  };
  std::array<Arena, kTraffics> arenas_;

  std::exception_ptr suspicion_;
  std::optional<Survey> call_on_suspect_;
  Deadline suspicion_due_ = Deadline::never();
  std::optional<int> dead_rank_;
  Deadline end_of_mourning_ = Deadline::passed();
  std::optional<Inquiry> inquiry_;
  Verdict verdict_;
  std::optional<Announcement> announcement_;
  std::condition_variable has_announced_;
};

}  // namespace gloo_rocm
