#include "tests/gloo_rocm/fault/simulation.h"

#include <algorithm>
#include <array>
#include <utility>

#include "support/remote_error.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using Closure = FailureDetector::Closure;
using ConnectFailure = FailureDetector::ConnectFailure;
using Direction = FailureDetector::Direction;

constexpr int kCallsAtOnce = 16;
constexpr auto kLastRetransmission = 60s;
const std::string kAgreement = "the one agreement";

}  // namespace

// End 0 has connected to end 1. An end is open from the moment that its rank relies on it.
struct Simulation::MonitorLink {
  std::array<int, 2> ranks;
  std::array<bool, 2> is_open{};
};

// One round of a Proposer.
struct Simulation::Call {
  int rank;
  Proposer::Round round;
  std::size_t started = 0;
  std::vector<Proposer::Reply> replies{};
};

// One simulated rank. It stands in for Monitor, Agreements and Job, which use real sockets.
struct Simulation::Node final : FailureDetector::Owner {
  Node(Simulation& simulation, int own_rank)
      : world(simulation), rank(own_rank), detector({rank, world.config_.size}, *this) {}

  bool has_ended() const { return outcome.is_dead || outcome.has_left; }

  void advance_detector() {
    detector.advance(world.now_);
    const Time due = detector.next_timer();
    if (due == Time::max() || std::exchange(timer, due) == due) return;
    world.after(due - world.now_, [this] { world.on_rank(rank, [this] { advance_detector(); }); });
  }

  // Runs on this rank, unless another outcome of the same attempt has come first.
  void finish_attempt(int number, const std::function<void()>& action) {
    world.on_rank(rank, [=, this] {
      if (number != attempt) return;
      ++attempt;
      action();
      advance_detector();
    });
  }

  void connect(int peer, std::chrono::milliseconds timeout) override {
    const int number = ++attempt;
    const auto fail = [=, this](ConnectFailure failure) {
      finish_attempt(number, [=, this] { detector.on_connect_failed(failure, world.now_); });
    };
    world.after(timeout, [=] { fail(ConnectFailure::silent); });
    world.send(rank, peer, [=, this] {
      if (world.nodes_[peer]->has_ended())
        return world.send(peer, rank, [=] { fail(ConnectFailure::refused); });
      world.on_rank(peer, [=, this] {
        world.send(peer, rank, [=, this] { finish_attempt(number, [=, this] { confirm(peer); }); });
      });
    });
  }

  void confirm(int peer) {
    MonitorLink& link = *world.links_.emplace_back(new MonitorLink{{rank, peer}, {true, false}});
    Node& other = *world.nodes_[peer];
    links.push_back(&link);
    other.links.push_back(&link);
    outcome.monitored = peer;
    detector.on_connected(peer, Direction::outgoing);
    if (other.has_ended())
      return world.close(link, 1, other.outcome.has_left ? Closure::goodbye : Closure::closed);
    world.send(rank, peer, [&other, &link, this] {
      world.on_rank(other.rank, [&other, &link, this] {
        if (!link.is_open[0]) return;  // It has been reset.
        link.is_open[1] = true;
        other.detector.on_connected(rank, Direction::incoming);
        other.advance_detector();
      });
    });
  }

  void on_death(int dead) override {
    // A rank that leaves while its connection is being reset looks just like one that has died.
    if (!world.nodes_[dead]->has_ended())
      world.violations_.push_back(concat("rank ", rank, " has declared rank ", dead, " dead"));
    if (!outcome.deaths.emplace(dead, world.now_).second) return;
    world.notify_all(rank, 0, [this, dead](int to) {
      world.nodes_[to]->outcome.deaths.emplace(dead, world.now_);
    });
  }

  void on_all_peers_gone() override { outcome.is_alone = true; }

  AcceptorState on_proposal(const Proposal& proposal) {
    if (proposal.ballot > 0 && outcome.has_left && !has_voted) return {.abstains = true};
    has_voted = has_voted || proposal.ballot > 0;
    acceptor.consider(proposal);
    AcceptorState state = acceptor;
    state.has_group = true;
    state.lost = detector.lost(kAgreement);
    state.lost_without_vote = detector.lost_without_vote(kAgreement);
    return state;
  }

  Simulation& world;
  const int rank;
  Outcome outcome;
  Time resume{};
  Time end_of_exit{};

  FailureDetector detector;
  Time timer{};
  int attempt = 0;
  std::vector<MonitorLink*> links;

  AcceptorState acceptor;
  bool has_voted = false;
  std::optional<Proposer> proposer;
};

Simulation::Simulation(Config config, std::uint64_t seed)
    : config_(config), random_(seed), sides_(host_of(config.size - 1) + 1) {
  for (int rank = 0; rank < config.size; ++rank)
    nodes_.push_back(std::make_unique<Node>(*this, rank));
  for (const auto& node : nodes_) node->advance_detector();
}

Simulation::~Simulation() = default;

const Simulation::Outcome& Simulation::outcome(int rank) const {
  return nodes_[rank]->outcome;
}

void Simulation::after(Duration delay, std::function<void()> action) {
  queue_.emplace(now_ + delay, std::move(action));
}

// A rank that is cut off tries to monitor each of the others in turn.
bool Simulation::run() {
  const Duration limit = 10min + config_.size * timers::kConnectToMonitor;
  for (const Time end = now_ + limit; !queue_.empty(); ++events_) {
    if (queue_.begin()->first > end) return false;
    const auto event = queue_.extract(queue_.begin());
    now_ = event.key();
    event.mapped()();
  }
  return true;
}

// `arrive` runs in the kernel of `to`.
void Simulation::send(int from, int to, std::function<void()> arrive, Duration timeout) {
  if (host_of(from) == host_of(to)) return after(random(Duration(100us)), std::move(arrive));
  if (sides_[host_of(from)] == sides_[host_of(to)] && random(100) >= config_.loss_percent)
    return after(random(config_.longest_delay), std::move(arrive));
  if (timeout > kLastRetransmission) return;
  after(timeout, [=, this] { send(from, to, arrive, 2 * timeout); });
}

// Runs `action` in the process of `rank`, once that is not stopped, unless it has ended.
void Simulation::on_rank(int rank, const std::function<void()>& action) {
  const Node& node = *nodes_[rank];
  if (node.has_ended()) return;
  if (node.resume <= now_) return action();
  after(node.resume - now_, [=, this] { on_rank(rank, action); });
}

void Simulation::kill(int rank) {
  if (!nodes_[rank]->has_ended()) end(rank, Closure::closed);
}

void Simulation::leave(int rank, Duration exit_time) {
  on_rank(rank, [=, this] {
    nodes_[rank]->end_of_exit = now_ + exit_time;
    end(rank, Closure::goodbye);
  });
}

void Simulation::stop(int rank, Duration duration) {
  nodes_[rank]->resume = std::max(nodes_[rank]->resume, now_ + duration);
}

void Simulation::end(int rank, Closure closure) {
  Node& node = *nodes_[rank];
  (closure == Closure::goodbye ? node.outcome.has_left : node.outcome.is_dead) = true;
  for (MonitorLink* link : node.links) close(*link, link->ranks[0] == rank ? 0 : 1, closure);
}

void Simulation::reset_monitor(int rank) {
  for (MonitorLink* link : nodes_[rank]->links) {
    if (link->ranks[0] != rank || !link->is_open[0] || !link->is_open[1]) continue;
    if (nodes_[link->ranks[0]]->has_ended() || nodes_[link->ranks[1]]->has_ended()) continue;
    for (const int end : {0, 1}) close(*link, end, Closure::reset);
  }
}

// The other end sees the close only after all that `end` has sent, including its votes.
void Simulation::close(MonitorLink& link, int end, Closure closure) {
  const Node& closer = *nodes_[link.ranks[end]];
  Node& other = *nodes_[link.ranks[1 - end]];
  FailureDetector::Votes votes;
  if (link.is_open[end] || closure == Closure::goodbye)
    votes = closer.has_voted ? std::set{kAgreement} : std::set<std::string>();
  send(closer.rank, other.rank, [=, this, &link, &closer, &other] {
    on_rank(other.rank, [=, this, &link, &closer, &other] {
      // The end of a connection cannot overtake its confirmation.
      const bool is_unconfirmed = end == 0 && closure != Closure::reset && !link.is_open[1];
      if (is_unconfirmed) link.is_open[0] = false;
      if (!std::exchange(link.is_open[1 - end], false) && !is_unconfirmed) return;
      if (end == 1) other.outcome.monitored.reset();
      other.detector.on_closed(closer.rank, end == 1 ? Direction::outgoing : Direction::incoming,
                               closure, votes, now_);
      other.advance_detector();
    });
  });
}

// Sends notices to the ranks from `next` on, a batch at a time. The sender may die in between.
void Simulation::notify_all(int from, int next, const std::function<void(int)>& handle) {
  const int end = std::min(next + kCallsAtOnce, config_.size);
  for (int to = next; to < end; ++to) {
    if (to == from) continue;
    send(from, to, [=, this, deadline = now_ + timers::kNotice] {
      if (now_ <= deadline) on_rank(to, [=] { handle(to); });
    });
  }
  if (end == config_.size) return;
  after(config_.longest_delay,
        [=, this] { on_rank(from, [=, this] { notify_all(from, end, handle); }); });
}

void Simulation::shrink(int rank) {
  on_rank(rank, [this, rank] {
    Node& node = *nodes_[rank];
    if (node.outcome.is_shrinking || node.outcome.members) return;
    node.outcome.has_called_shrink = node.outcome.is_shrinking = node.acceptor.is_shrinking = true;
    const auto has_ended = [this, rank](int other) {
      return host_of(other) == host_of(rank) && nodes_[other]->outcome.is_dead;
    };
    node.proposer.emplace(
        Proposer::Config{
            {rank, config_.size}, config_.shrink_timeout, {}, std::identity(), has_ended},
        now_);
    continue_shrink(rank, {{rank, RpcOutcome::answered, node.acceptor}});
  });
}

void Simulation::continue_shrink(int rank, const std::vector<Proposer::Reply>& replies) try {
  std::optional<Proposer::Round> round = nodes_[rank]->proposer->next(replies, now_);
  if (!round) return finish_shrink(rank);
  const auto call = std::make_shared<Call>(Call{rank, std::move(*round)});
  after(call->round.pause, [=, this] {
    on_rank(rank, [=, this] {
      // A rank asks itself first, and without the network.
      std::vector<int>& ranks = call->round.ranks;
      if (const auto self = std::ranges::find(ranks, rank); self != ranks.end()) {
        std::rotate(ranks.begin(), self, self + 1);
        call->started = 1;
        call->replies.push_back(
            {rank, RpcOutcome::answered, nodes_[rank]->on_proposal(call->round.proposal)});
      }
      if (call->started == call->round.ranks.size()) return continue_shrink(rank, call->replies);
      for (int slot = 0; slot < kCallsAtOnce; ++slot) query_next(call);
    });
  });
} catch (const RemoteError& error) {
  Node& node = *nodes_[rank];
  node.outcome.is_shrinking = node.acceptor.is_shrinking = false;
  node.outcome.error = error.what();
}

// A request that arrives after its sender has given up still takes effect.
void Simulation::query_next(const std::shared_ptr<Call>& call) {
  if (call->started == call->round.ranks.size()) return;
  const int from = call->rank;
  const int to = call->round.ranks[call->started++];
  const auto is_over = std::make_shared<bool>(false);
  const auto finish = [=, this](RpcOutcome outcome, const AcceptorState& state) {
    if (std::exchange(*is_over, true)) return;
    on_rank(from, [=, this] {
      call->replies.push_back({to, outcome, state});
      if (call->replies.size() == call->round.ranks.size())
        return continue_shrink(from, call->replies);
      query_next(call);
    });
  };
  after(timers::kQuery, [=] { finish(RpcOutcome::silent, {}); });
  send(from, to, [=, this] {
    const auto answer = [=, this] {
      send(to, from, [=, state = nodes_[to]->on_proposal(call->round.proposal)] {
        finish(RpcOutcome::answered, state);
      });
    };
    if (now_ < nodes_[to]->end_of_exit) return answer();
    if (nodes_[to]->has_ended()) return send(to, from, [=] { finish(RpcOutcome::refused, {}); });
    on_rank(to, answer);
  });
}

void Simulation::finish_shrink(int rank) {
  Node& node = *nodes_[rank];
  const Proposal decision = node.proposer->decision();
  node.acceptor.decide(decision);
  node.outcome.is_shrinking = false;
  node.outcome.members = decision.members;
  // The living ranks that have a group all have the same, so one comparison is enough.
  for (const auto& other : nodes_) {
    const Outcome& theirs = other->outcome;
    if (other->rank == rank || theirs.is_dead || !theirs.members) continue;
    if (*theirs.members != decision.members)
      violations_.push_back(concat("ranks ", other->rank, " and ", rank, " have different groups"));
    break;
  }
  for (const int member : decision.members) {
    if (!nodes_[member]->outcome.has_called_shrink)
      violations_.push_back(concat("rank ", member, " is a member without having asked"));
  }
  if (node.proposer->has_led())
    notify_all(rank, 0, [this, decision](int to) { nodes_[to]->acceptor.learn(decision); });
  on_decision(rank);
}

}  // namespace gloo_rocm
