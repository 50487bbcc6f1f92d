// What the service thread does for one communicator: it makes its links, and finds the first cause
// of its failure.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "gloo_rocm/mesh/announcement.h"
#include "gloo_rocm/mesh/linking.h"
#include "gloo_rocm/mesh/switchboard.h"

namespace gloo_rocm {

/// How long a notice may take to overtake the closing of a link.
inline constexpr std::chrono::milliseconds kNoticeGrace{200};

/// What the engine has yet to hear.
struct News {
  std::vector<Connection> connections;

  /// Why the communicator has failed, once the other ranks have been told.
  std::exception_ptr verdict;
};

/// All but has_news() needs the service thread's lock. `bell` rings when there is news.
class Liaison final : public Errand {
 public:
  Liaison(Switchboard& switchboard, const Directory& directory, Bell& bell);
  ~Liaison() override;

  Switchboard& switchboard() const { return switchboard_; }
  const Directory& directory() const { return directory_; }

  bool has_news() const { return has_news_; }
  News take_news();

  /// See Linking. Neither does anything if the link has been made.
  void want(Traffic traffic, int peer, std::chrono::milliseconds timeout);
  void admit(Traffic traffic, int peer, Descriptor socket);

  /// Makes `cause` the verdict unless there is one: a Failure, or any error of this rank's own.
  void conclude(const std::exception_ptr& cause) noexcept;

  /// The same after a while, since the rank at fault may only have left because of an earlier one.
  void suspect(const std::exception_ptr& cause);

  /// Waits until no notice is on its way out.
  void finish_announcing(ServiceThread::Lock& lock);

  // For a Linking. The last two destroy it.
  bool has_failed() const { return cause_ != nullptr; }
  std::shared_ptr<Segment> offer_memory(const Connection& connection);
  void deliver(Connection connection);
  void forget(Traffic traffic, int peer) { linkings_.at({traffic, peer}).reset(); }

  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& /*events*/) const override { return suspicion_due_; }

 private:
  Linking* linking(Traffic traffic, int peer);
  std::optional<Failure> notice_of(const std::exception_ptr& cause) const;
  void publish_verdict() noexcept;
  void ring() noexcept;

  Switchboard& switchboard_;
  const Directory& directory_;
  Bell& bell_;
  News news_;
  std::atomic<bool> has_news_ = false;

  std::map<std::pair<Traffic, int>, std::unique_ptr<Linking>> linkings_;  // Null once over.

  // What all links for collectives share.
  Descriptor memory_;
  std::shared_ptr<Segment> segment_;

  std::exception_ptr suspicion_;
  Deadline suspicion_due_ = Deadline::never();
  std::exception_ptr cause_;
  std::optional<Announcement> announcement_;
  std::condition_variable has_announced_;
};

}  // namespace gloo_rocm
