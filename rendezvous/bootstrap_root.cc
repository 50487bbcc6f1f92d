// Rank 0's part of the bootstrap: it collects the ranks, and checks that they fit together.

#include <algorithm>
#include <map>
#include <set>

#include "control/connector.h"
#include "rendezvous/bootstrap_node.h"
#include "support/text.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;
using namespace std::chrono_literals;

// How long ranks that are a little late are still told why there will be no job.
constexpr milliseconds kLinger = 2s;

// How long the root of an earlier unique ID gets to show that it is alive. Only a host that is gone
// or a process that is stopped takes all of this time.
constexpr milliseconds kTimeForEarlierRoot = 500ms;

// How long to wait for a duplicate of a rank that may be left over from an earlier attempt. Waiting
// ranks look at the store at least every 200 ms.
constexpr milliseconds kTimeForDuplicates = 500ms;

// How many children each node of the tree has.
constexpr std::size_t kFanOut = 16;

class BootstrapRoot final : public BootstrapNode {
 public:
  BootstrapRoot(Listener& listener, const Participant& self, Rendezvous& rendezvous,
                milliseconds timeout)
      : BootstrapNode(listener, self), rendezvous_(rendezvous), timeout_(timeout) {}

  PeerTable run(EventLoop::Lock& lock) {
    accept_children(token_);
    refuse_to_be_second_root(lock);
    publish(lock);
    try {
      collect(lock);
    } catch (const std::exception&) {
      fail(std::current_exception());
    }
    if (error_) give_up(lock);
    listener_.stop_serving();
    PeerTable table{token_, peers()};
    answer(encode_peer_table(table.peers));
    wait(lock, Deadline::after(timeout_), [this] { return children_.empty(); });
    return table;
  }

 private:
  // Replacing the unique ID of a living root would share the ranks out between the two roots.
  // Joining that root fails its bootstrap as well.
  void refuse_to_be_second_root(EventLoop::Lock& lock) {
    const std::string text = EventLoop::unlocked(lock, [this] { return rendezvous_.fetch(1ms); });
    if (!UniqueId::is_for(self_, text)) return;
    const UniqueId earlier = UniqueId::decode(text);
    Connector connector(loop(), {.routes = routes_to(earlier.root, self_.info),
                                 .token = Token(earlier.token, self_.key),
                                 .hello = requests_.at(0).to_hello(),
                                 .deadline = deadline_.at_most(kTimeForEarlierRoot)});
    connector.finish(lock);
    if (connector.accepted_route()) throw duplicate_rank(describe(0, earlier.root), self_.name());
  }

  // A rendezvous of one start refuses a second unique ID, whose root must then fail the first root.
  void publish(EventLoop::Lock& lock) try {
    EventLoop::unlocked(lock, [this] {
      rendezvous_.publish(UniqueId{token_.id, self_.info, self_.job}.sign(self_.key));
    });
  } catch (const RemoteError&) {
    if (rendezvous_.users == Rendezvous::Users::this_start) refuse_to_be_second_root(lock);
    throw;
  }

  void collect(EventLoop::Lock& lock) {
    for (Deadline next_poll = Deadline::passed();
         !wait(lock, std::min(next_poll, deadline_), [this] { return error_ || is_complete(); });
         next_poll = EventLoop::unlocked(lock, [this] { return rendezvous_.poll(); })) {
      if (deadline_.has_passed()) throw timeout_error(concat("within ", describe(timeout_)));
    }
    if (wait(lock, time_for_duplicates_, [this] { return error_ != nullptr; })) return;
    // A further rank of this job that is still in the handshake shows that there are two jobs.
    loop().sync(lock);
    for (const Hello& hello : unconfirmed()) check_unconfirmed(hello);
    if (!error_) EventLoop::unlocked(lock, [this] { rendezvous_.leave(); });
  }

  // A rank that has joined may have sent its Hello by other routes too.
  void check_unconfirmed(const Hello& hello) try {
    const JoinRequest request = JoinRequest::decode(hello);
    if (!requests_.contains(hello.from) || requests_.at(hello.from).id != request.id) add(request);
  } catch (const ConnectionError&) {
    return;  // It is no join request.
  }

  [[noreturn]] void give_up(EventLoop::Lock& lock) {
    const Deadline deadline = Deadline::after(kLinger);
    if (rendezvous_.tells_late_ranks())
      wait(lock, deadline, [this] { return has_timed_out_ || joins_ + 1 >= self_.group_size; });
    flush_answer(lock, deadline);
    try {
      EventLoop::unlocked(lock, [this] { rendezvous_.leave(); });
    } catch (const std::exception&) {
      // The first error is the one to report.
    }
    std::rethrow_exception(error_);
  }

  bool have_all_joined() const { return std::ssize(requests_) == self_.group_size; }

  // A rank that is still on its way might find that its parent has taken the table and gone.
  bool is_complete() const {
    return have_all_joined() && std::ranges::none_of(children_, &Child::is_redirected);
  }

  // The order of arrival is read as a heap, so a parent has always come before its children.
  void on_join(const Hello& hello, Child& child) override {
    if (!add(JoinRequest::decode(hello))) {
      child.connection = {};
      --joins_;
    } else if (const int parent = arrivals_[(arrivals_.size() - 2) / kFanOut]; parent != 0) {
      child.is_redirected = true;
      child.connection.send(Redirect{parent, info_of(parent)}.encode());
    }
  }

  void on_report(Child& child, const Report& report) override {
    if (!requests_.contains(report.rank)) throw ConnectionError("a report is about no rank");
    using enum Report::Kind;
    if (report.kind == died || report.kind == failed) throw report.as_error(info_of(report.rank));
    if (report.kind == moved) child.connection = {};
    if (report.kind == moved || report.kind == stays) child.is_redirected = false;
    // A rank that has timed out waits a moment longer, so it still gets the table of a complete
    // job.
    if (report.kind == timed_out && !is_complete())
      throw timeout_error(concat("within the timeout of rank ", report.rank));
  }

  bool on_rejected(const Hello& hello) override {
    if (hello.from > 0 && hello.from < self_.group_size) wrong_keys_.insert(hello.from);
    return true;
  }

  // False for a rank of another job, which knows from the unique ID why it is turned away.
  bool add(const JoinRequest& request) {
    const Participant& other = request.from;
    if (!other.job.matches(self_.job)) {
      other_job_ = concat("; rank 0, of ", self_.job.describe(), ", turned away ", other.name(),
                          " of ", other.job.describe());
      return false;
    }
    arrivals_.push_back(other.rank);
    allow_for_duplicates(request);
    refuse_second_job_name(other);
    if (other.group_size != self_.group_size) {
      throw RemoteError::mismatch(self_.name(), " expects ", self_.group_size, " ranks, but ",
                                  other.name(), " expects ", other.group_size);
    }
    if (other.config != self_.config) {
      throw RemoteError::mismatch(self_.name(), " has ", self_.config, ", but ", other.name(),
                                  " has ", other.config);
    }
    if (other.rank < 0 || other.rank >= self_.group_size)
      throw RemoteError::mismatch(other.name(), " is outside the group");
    if (const auto [first, is_new] = requests_.emplace(other.rank, request); !is_new)
      throw duplicate_rank(first->second.from.name(), other.name());
    return true;
  }

  // A rank that has waited long may be left over. After a long pause between arrivals, so may the
  // root and all ranks that came before. A large job that arrives steadily makes no such pause.
  void allow_for_duplicates(const JoinRequest& latest) {
    is_one_attempt_ = is_one_attempt_ && self_.job.is_same_attempt(latest.from.job);
    if (rendezvous_.users == Rendezvous::Users::any_job && !is_one_attempt_ &&
        (latest.has_waited_long || long_pause_.has_passed())) {
      time_for_duplicates_ = Deadline::after(kTimeForDuplicates);
    }
    long_pause_ = Deadline::after(kLongWait);
  }

  // A root without a job name matches every presumed name, and cannot know which is its job's.
  void refuse_second_job_name(const Participant& latest) {
    if (latest.job.name().empty()) return;
    if (!first_named_) first_named_ = latest;
    if (latest.job.matches(first_named_->job)) return;
    throw RemoteError::mismatch(
        describe_other_job(first_named_->name(), first_named_->job, latest.name(), latest.job));
  }

  std::vector<PeerInfo> peers() const {
    std::vector<PeerInfo> all;
    std::vector<CpuAllowance> allowances;
    for (const auto& [rank, request] : requests_) {
      all.push_back(request.from.info);
      allowances.push_back(request.cpu);
    }
    identify_hosts(all);
    share_out_cores(all, allowances);
    return all;
  }

  const PeerInfo& info_of(int rank) const { return requests_.at(rank).from.info; }

  std::vector<int> missing_ranks() const {
    std::set<int> ranks;
    // Ranks that have stopped halfway in are then the cause: the others may be right behind them.
    if (have_all_joined() || is_full()) {
      for (const Hello& hello : unconfirmed()) ranks.insert(hello.from);
      for (const Child& child : children_) {
        if (child.is_redirected) ranks.insert(child.rank);
      }
    }
    for (int rank = ranks.empty() ? 0 : self_.group_size; rank < self_.group_size; ++rank) {
      if (!requests_.contains(rank)) ranks.insert(rank);
    }
    return {ranks.begin(), ranks.end()};
  }

  RemoteError timeout_error(const std::string& when) {
    has_timed_out_ = true;
    std::vector<int> ranks = missing_ranks();
    std::string cause = concat(describe_ranks(ranks), " did not arrive ", when);
    if (std::ranges::all_of(self_.info.endpoints, &Endpoint::is_loopback))
      cause += "; rank 0 listens on loopback only";
    // A client with a wrong key need not have been a rank, so this is no more than a hint.
    std::erase_if(ranks, [this](int rank) { return !wrong_keys_.contains(rank); });
    if (!ranks.empty()) {
      cause += concat("; rank 0 turned away what claimed to be ", describe_ranks(ranks),
                      ", as they have different secrets");
    }
    return RemoteError::timeout(cause + other_job_);
  }

  Rendezvous& rendezvous_;
  const milliseconds timeout_;
  const Deadline deadline_ = Deadline::after(timeout_);
  const Token token_{random_hex(16), self_.key};
  std::map<int, JoinRequest> requests_{{0, JoinRequest::of(self_)}};
  std::vector<int> arrivals_{0};  // The ranks, in the order in which they came.
  bool has_timed_out_ = false;

  std::set<int> wrong_keys_;  // The ranks that clients with another key have claimed to be.
  std::string other_job_;     // A clause about the last rank of another job that has come.
  std::optional<Participant> first_named_;  // The first rank whose job has a name.
  bool is_one_attempt_ = true;  // Whether the names show that all ranks are of one attempt.
  Deadline long_pause_ = Deadline::after(kLongWait);
  Deadline time_for_duplicates_ = Deadline::passed();
};

}  // namespace

PeerTable bootstrap_root(EventLoop::Lock& lock, Listener& listener, const Participant& self,
                         Rendezvous& rendezvous, milliseconds timeout) {
  return BootstrapRoot(listener, self, rendezvous, timeout).run(lock);
}

}  // namespace gloo_rocm
