// The part of every rank but the root in the bootstrap: it finds the root, joins it, moves to the
// parent that the root names, and relays between that parent and its own children.

#include <algorithm>
#include <utility>

#include "control/connector.h"
#include "rendezvous/bootstrap_node.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;
using namespace std::chrono_literals;

constexpr std::size_t kLongestAnswer = 256 << 20;

// How long a rank that has met another job's root still waits for its own root.
constexpr milliseconds kTimeForOwnRoot = 2s;

// How long a rank that has timed out waits for the root to say who is missing.
constexpr milliseconds kTimeForLastAnswer = 1s;

// How long a new parent may take to accept a rank.
constexpr Clock::duration kTimeToMove = 3s;

class BootstrapPeer final : public BootstrapNode {
 public:
  BootstrapPeer(Listener& listener, const Participant& self, Rendezvous& rendezvous,
                milliseconds timeout)
      : BootstrapNode(listener, self), rendezvous_(rendezvous), timeout_(timeout) {}

  PeerTable run(EventLoop::Lock& lock) {
    join_root(lock);
    accept_children(token_);
    wake();
    try {
      // From here on, the root notices a second rank with this number.
      EventLoop::unlocked(lock, [this] { rendezvous_.leave(); });
      while (!wait(lock, poll(lock), [this] { return answer_.has_value(); })) continue;
    } catch (const std::exception&) {
      fail(std::current_exception());
    }
    flush_answer(lock, Deadline::after(error_ ? kTimeForLastAnswer : timeout_));
    if (error_) std::rethrow_exception(error_);
    return {token_, std::move(peers_)};
  }

 private:
  // A unique ID that a killed job has left leads nowhere, so this keeps reading until the root has
  // replaced it.
  void join_root(EventLoop::Lock& lock) {
    std::string problem = "rank 0 has not arrived at " + rendezvous_.name;
    if (!self_.job.name().empty()) problem += concat(" for ", self_.job.describe());
    for (milliseconds pause = 1ms; !search_.has_passed(); pause = std::min(2 * pause, 200ms)) {
      const Deadline next_poll = poll(lock);
      const std::string text = fetch(lock, std::min(search_, next_poll).remaining());
      try {
        if (!text.empty() && try_to_join(lock, text)) return;
      } catch (const ConnectionError& error) {
        if (rendezvous_.users == Rendezvous::Users::this_start && !deadline_.has_passed())
          throw RemoteError::peer(0, error.what());
        problem = concat("the unique ID in ", rendezvous_.name, " leads nowhere: ", error.what());
      }
      wait(lock, std::min(search_, next_poll).at_most(pause), [] { return false; });
    }
    try {
      EventLoop::unlocked(lock, [this] { rendezvous_.leave(); });
    } catch (const std::exception&) {
      // The store may be what has failed.
    }
    if (!other_job_.empty()) throw RemoteError::mismatch(other_job_);
    throw RemoteError::timeout(concat("after ", describe(timeout_), ", ", problem));
  }

  Deadline poll(EventLoop::Lock& lock) {
    return EventLoop::unlocked(lock, [this] { return rendezvous_.poll(); });
  }

  std::string fetch(EventLoop::Lock& lock, Clock::duration timeout) {
    return EventLoop::unlocked(
        lock, [&] { return rendezvous_.fetch(std::chrono::floor<milliseconds>(timeout) + 1ms); });
  }

  // False if the unique ID is that of another job, which is alive.
  bool try_to_join(EventLoop::Lock& lock, const std::string& text) {
    const UniqueId id = UniqueId::decode(text);
    const bool is_own_job = id.job.matches(self_.job);
    if (!is_own_job && !other_job_.empty()) return false;
    request_.has_waited_long = long_wait_.has_passed();
    parent_ = {0, id.root};
    token_ = Token(id.token, self_.key);
    if (is_own_job) listener_.expect(token_, self_.rank);
    Connector connector(loop(), {routes_to(id.root, self_.info), token_, request_.to_hello()});
    // It takes both to know: the ID may be a dead job's, and anyone can send a rejection.
    const bool has_other_key = !UniqueId::verify(self_.key, text);
    const auto is_rejected = [&] { return has_other_key && connector.rejection(); };
    try {
      // A stale ID may point at a host that no longer answers, so keep an eye on the store. But a
      // store that is merely slow to answer must not cost this rank its place in the root's queue.
      while (!connector.wait(lock, std::min(poll(lock), deadline_),
                             [&] { return connector.is_done() || is_rejected(); })) {
        const std::string latest = fetch(lock, 0ms);
        if (deadline_.has_passed() || (!latest.empty() && latest != text)) break;
      }
    } catch (const std::exception& error) {
      if (is_own_job) report_if_joined(connector, error);
      throw;
    }
    const std::string root = describe(0, id.root);
    if (is_rejected() && !connector.accepted_route()) {
      EventLoop::unlocked(lock, [this] { rendezvous_.leave(); });
      throw RemoteError::mismatch(
          root, " and ", self_.name(),
          " have different secrets, or only one has a secret. Give all "
          "ranks the same GLOO_ROCM_SECRET, and each job a store of its own");
    }
    try {
      Connection connection = connector.take();
      if (is_own_job) to_parent_ = std::move(connection);
    } catch (const ConnectionError& error) {
      throw ConnectionError(
          concat(root, " cannot be reached from ", self_.name(), ": ", error.what()));
    }
    if (is_own_job) return true;
    other_job_ =
        describe_other_job(concat(root, " in ", rendezvous_.name), id.job, self_.name(), self_.job);
    search_ = deadline_.at_most(kTimeForOwnRoot);
    return false;
  }

  // The handshake may have ended while this thread was without the lock. Without a report, the root
  // would then say that this rank has died.
  void report_if_joined(Connector& connector, const std::exception& error) const try {
    connector.take().send(Report{Report::Kind::failed, self_.rank, explain(error)}.encode());
  } catch (const Error&) {
    return;  // It has not joined.
  }

  void step() override try {
    if (!to_parent_) return;
    if (move_ && move_->is_done()) finish_move();
    while (!answer_) {
      std::optional<WireReader> message = to_parent_.receive(kLongestAnswer);
      if (!message) break;
      on_answer(*message);
    }
    if (answer_ || !last_deadline_.value_or(deadline_).has_passed()) return;
    if (last_deadline_) throw ConnectionError("no answer in time");
    last_deadline_ = Deadline::after(kTimeForLastAnswer);
    to_parent_.send(Report{Report::Kind::timed_out, self_.rank}.encode());
  } catch (const ConnectionError& error) {
    throw loss_of_parent(error);
  }

  void on_answer(WireReader& message) {
    const auto kind = message.get<Answer>();
    if (kind == Answer::peer_table) {
      peers_ = read_peer_table(message, self_.group_size);
      return answer(message.bytes());
    }
    if (kind != Answer::redirect) throw read_error(message);
    next_parent_ = Redirect::read(message);
    const Deadline end = deadline_.at_most(std::min(kTimeToMove, deadline_.remaining() / 2));
    move_.emplace(loop(),
                  Connector::Target{.routes = routes_to(next_parent_.info, self_.info),
                                    .token = token_,
                                    .hello = {Purpose::join, self_.rank, next_parent_.rank},
                                    .deadline = end},
                  [this] { wake(); });
  }

  // The connection to the root lasts until there is another, so this rank's death is always
  // noticed.
  void finish_move() {
    try {
      Connection connection = move_->take();
      to_parent_.send(Report{Report::Kind::moved, self_.rank}.encode());
      to_parent_ = std::move(connection);
      parent_ = next_parent_;
    } catch (const ConnectionError&) {
      to_parent_.send(Report{Report::Kind::stays, self_.rank}.encode());
    }
    move_.reset();
  }

  void on_report(Child& /*child*/, const Report& report) override { on_own_error(report); }
  void on_own_error(const Report& report) override { to_parent_.send(report.encode()); }

  RemoteError loss_of_parent(const ConnectionError& error) const {
    const std::string cause = concat(describe(parent_.rank, parent_.info),
                                     " was lost while the group was assembling: ", error.what());
    if (deadline_.has_passed()) return RemoteError::timeout(cause);
    return parent_.rank == 0 ? RemoteError::peer(0, cause)
                             : Report{Report::Kind::died, parent_.rank}.as_error(parent_.info);
  }

  Deadline watch(std::vector<pollfd>& events) const override {
    BootstrapNode::watch(events);
    if (answer_ || !to_parent_) return Deadline::never();
    to_parent_.watch(events);
    return last_deadline_.value_or(deadline_);
  }

  Rendezvous& rendezvous_;
  const milliseconds timeout_;
  const Deadline deadline_ = Deadline::after(timeout_);
  const Deadline long_wait_ = Deadline::after(kLongWait);
  JoinRequest request_ = JoinRequest::of(self_);
  Deadline search_ = deadline_;  // The end of the search for this job's root.
  std::string other_job_;        // Why another job's root has turned this rank away, if it has.

  Token token_;
  Redirect parent_;
  Connection to_parent_;
  Redirect next_parent_;
  std::optional<Connector> move_;
  std::optional<Deadline> last_deadline_;  // Once this rank has timed out.
  std::vector<PeerInfo> peers_;
};

}  // namespace

PeerTable bootstrap_peer(EventLoop::Lock& lock, Listener& listener, const Participant& self,
                         Rendezvous& rendezvous, milliseconds timeout) {
  return BootstrapPeer(listener, self, rendezvous, timeout).run(lock);
}

}  // namespace gloo_rocm
