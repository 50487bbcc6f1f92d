// What all groups of a job share on one rank: its doorway, whose visitors it hands to the right
// group, its lifelines, and its memory of deaths and shrinks.
#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "gloo_rocm/core/settings.h"
#include "gloo_rocm/mesh/announcement.h"
#include "gloo_rocm/mesh/council.h"
#include "gloo_rocm/mesh/lifelines.h"
#include "gloo_rocm/mesh/porter.h"
#include "gloo_rocm/mesh/response.h"
#include "transport/tls/tls.h"

namespace gloo_rocm {

class Liaison;

/// How the last part of a group's path begins if a shrink has made it.
inline constexpr std::string_view kShrunk = "shrunk";

class Switchboard {
 public:
  // These need no lock.

  /// Throws InvalidArgument if the credentials cannot be used.
  explicit Switchboard(Settings settings);
  Switchboard(const Switchboard&) = delete;
  Switchboard& operator=(const Switchboard&) = delete;
  ~Switchboard();

  /// Meets the other ranks, listening as given, before any group is connected. Throws Failure.
  Directory assemble(const Listening& listening, const MeetingPlace& place, const Seal& key);

  /// The directory of a job of one, which has nobody to meet and no doorway.
  static Directory alone();

  ServiceThread& thread() const { return *thread_; }
  const Settings& settings() const { return settings_; }

  /// Null without credentials.
  const Tls* tls() const { return tls_.get(); }
  bool encrypts() const {
    return tls_ && settings_.transport != Transport::tcp && settings_.transport != Transport::uv;
  }

  // The rest need the service thread's.

  /// Visitors for a group that is not connected are turned away, unless a shrink is about to make
  /// it.
  void connect(Liaison& liaison);
  void disconnect(const Liaison& liaison);

  /// Each is null in a job of one.
  Porter* porter() { return porter_ ? &*porter_ : nullptr; }
  Lifelines* lifelines() { return lifelines_ ? &*lifelines_ : nullptr; }

  Council& council() { return council_; }

  /// This rank's whole answer to a motion on the group at `path`.
  Record hear(const std::string& path, const Motion& motion);

  /// Records who survives a group, and tells all its ranks.
  void proclaim(const Directory& directory, const std::vector<int>& members);
  void await_decision(ServiceThread::Lock& lock, const std::string& path,
                      std::chrono::milliseconds timeout);

 private:
  Member prepare(const Listening& listening);
  bool is_expected(const std::string& path) const;
  void dispatch(Visitor visitor, const std::exception_ptr& shortage);
  void answer(Visitor visitor, const std::string& path, WireReader& body);
  void announce(const Directory& directory, const WireWriter& notice);
  void mourn(int job_rank);

  const Settings settings_;
  std::unique_ptr<Tls> tls_;
  std::shared_ptr<ServiceThread> thread_;
  std::optional<Doorway> doorway_;
  std::optional<Directory> job_;

  std::map<std::string, Liaison*> groups_;  // By path, as are the next two.
  std::set<std::string> past_shrinks_;
  std::multimap<std::string, Visitor> early_visitors_;
  std::set<int> dead_;
  Council council_;
  std::condition_variable has_changed_;  // The council or the announcements.

  std::optional<Porter> porter_;
  std::optional<Lifelines> lifelines_;
  std::list<Response> responses_;
  std::list<Announcement> announcements_;
};

}  // namespace gloo_rocm
