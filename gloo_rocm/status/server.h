// Knows all groups of this process, and tells their status to the user's other programs on this
// host. They reach it on an abstract Unix socket, where it hangs up on any other user before it has
// read or written a byte. protocol.h has the messages.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "control/connection.h"
#include "control/event_loop.h"
#include "gloo_rocm/core/settings.h"
#include "gloo_rocm/fault/propagation.h"
#include "gloo_rocm/status/protocol.h"
#include "gloo_rocm/status/survey.h"

namespace gloo_rocm {

/// Get it from per_process(). Everything here needs the event loop's lock, and so does letting go
/// of the server.
class StatusServer final : public Handler {
 public:
  /// One rank's communicator. Its `settings` are those of its job.
  struct Member {
    const Settings& settings;
    const ErrorPropagation& errors;
    const Counters& counters;
  };

  StatusServer();

  /// A job counts as starting until it is removed, or has its first member.
  void add_job(const Settings& settings) { starting_[&settings] = RealClock::now(); }
  void remove_job(const Settings& settings) noexcept { starting_.erase(&settings); }

  /// A member is known by the address of its counters.
  void add(const Member& member);
  void remove(const Counters& counters) noexcept { members_.erase(&counters); }

  RankReport report_of(const Counters& counters) const;
  Survey::Config survey_of(const Counters& counters, std::chrono::milliseconds timeout) const;

 private:
  struct Client {
    Connection connection;
    Deadline expiry;  // For its request, or for reading the last reply.
    std::optional<StatusRequest> request{};
    std::size_t answered = 0;
    std::unique_ptr<Survey> survey{};
    std::set<std::uint64_t> silent_processes{};
  };

  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& events) const override;
  bool is_accepting() const;
  void accept();
  Greeting greeting() const;
  bool serve(Client& client);
  void start_survey(Client& client);

  Descriptor socket_;  // Empty if a sandbox forbids it.
  std::map<const Settings*, RealClock::time_point> starting_;
  std::map<const Counters*, Member> members_;
  std::list<Client> clients_;
  std::optional<Deadline> end_of_pause_;
};

}  // namespace gloo_rocm
