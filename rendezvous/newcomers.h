// How newcomers find a group that is growing. One member, the recruiter, publishes an invitation in
// the store. Each newcomer connects to the recruiter and waits. Once there are enough, each gets a
// ticket for the bootstrap of the larger group.
#pragma once

#include <chrono>
#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "control/listen_config.h"
#include "control/listener.h"
#include "gloo_rocm/store.h"
#include "rendezvous/bootstrap_protocol.h"
#include "support/clock_ticker.h"

namespace gloo_rocm {

/// Its value is a UniqueId, with the recruiter in the place of the root.
inline constexpr const char* kInvitationKey = "gloo_rocm.growth";

struct Ticket {
  int rank = 0;
  int members = 0;  ///< The size of the group before it grows.
  int size = 0;
  JobId job{};
  std::string unique_id{};

  void write(WireWriter& writer) const;
  static Ticket read(WireReader& reader);
};

/// Its functions take the event loop's lock themselves.
class Recruiter final : private Listener::Service {
 public:
  /// Of `self`, only the settings, the job and the key count. `store` must outlive the recruiter.
  Recruiter(Store& store, Participant self, const ListenConfig& config, int wanted);
  Recruiter(const Recruiter&) = delete;
  Recruiter& operator=(const Recruiter&) = delete;
  ~Recruiter();

  /// Returns whether enough newcomers are waiting, at the deadline or as soon as they are.
  bool await_newcomers(Deadline deadline);

  /// `first` is the first newcomer's ticket. The others get the following ranks.
  void issue(Ticket first);

  /// Throws RemoteError if a newcomer with a ticket has gone.
  void check_newcomers();

  /// Sends the newcomers back to the store.
  void dismiss();

  /// How many newcomers are waiting, and why the last one was turned away, in words.
  std::string describe_progress();

 private:
  struct Newcomer {
    PeerInfo info;
    Connection connection;
    int rank = -1;  // Until it has a ticket.

    bool is_gone();
  };

  Listener::Admission screen(const Hello& hello, const std::exception_ptr& shortage) override;
  bool on_rejected(const Hello& hello) override;
  void on_connection(const Hello& hello, Connection& connection) override;

  const std::shared_ptr<EventLoop> loop_;
  const std::shared_ptr<ClockTicker> ticker_ = per_process<ClockTicker>();  // The store may block.
  Store& store_;
  Participant self_;
  const std::size_t wanted_;
  std::string invitation_;

  // These need the event loop's lock.
  std::optional<Listener> listener_;
  std::list<Newcomer> newcomers_;
  std::exception_ptr shortage_;
  std::string problem_;
};

/// A newcomer's side. Of `self`, the rank and the size do not count.
class Applicant {
 public:
  Applicant(Store& store, Participant self, Deadline deadline);

  /// None once the deadline has passed. The recruiter then counts on this newcomer for as long as
  /// the applicant exists, or until the next call. Throws RemoteError if the group cannot take it.
  std::optional<Ticket> await_ticket();

  /// Why there has been no ticket, in words.
  const std::string& problem() const { return problem_; }

 private:
  void connect(const std::string& invitation);
  std::optional<Ticket> await_answer();

  const std::shared_ptr<EventLoop> loop_;
  const std::shared_ptr<ClockTicker> ticker_ = per_process<ClockTicker>();  // The store may block.
  Store& store_;
  const Participant self_;
  const Deadline deadline_;
  Connection to_recruiter_;
  std::string problem_ = "no group has called grow";
};

}  // namespace gloo_rocm
