#include "tests/gloo_rocm/fault/simulation.h"

#include <algorithm>
#include <array>
#include <span>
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
constexpr std::uint64_t kAgreement = 1;

}  // namespace

// End 0 has connected to end 1. An end is open from the moment that its rank relies on it.
struct Simulation::MonitorLink {
  std::array<int, 2> ranks;
  std::array<bool, 2> is_open{};
};

// One simulated rank. It stands in for Monitor, AgreementDriver and Job, which use real sockets.
struct Simulation::Node final : FailureDetector::Owner, DeathReports::Owner, Agreement::Owner {
  Node(Simulation& simulation, int own_rank)
      : world(simulation),
        rank(own_rank),
        detector({rank, world.config_.size}, *this),
        reports({rank, world.config_.size}, *this),
        agreement({rank,
                   {world.config_.size, std::identity(),
                    [this](int other) {
                      return world.host_of(other) == world.host_of(rank) &&
                             world.nodes_[other]->outcome.is_dead;
                    }},
                   kCallsAtOnce},
                  acceptor, *this) {}

  bool has_ended() const { return outcome.is_dead || outcome.has_left; }

  void advance_detector() {
    detector.advance(world.now_);
    reports.advance(world.now_);
    const Time due = std::min(detector.next_timer(), reports.next_timer());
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
    world.connect(rank, peer, [=, this] {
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
    reports.on_found(dead, world.now_);
  }

  void tell(const std::vector<int>& ranks, const std::vector<int>& dead,
            bool is_broadcast) override {
    world.notify(rank, ranks, [=, this](int to) {
      world.nodes_[to]->reports.on_notice(dead, is_broadcast);
      world.nodes_[to]->advance_detector();
    });
  }

  void on_news_of_death(int dead) override {
    outcome.deaths.emplace(dead, world.now_);
    agreement.on_news_of(dead, world.now_);
    advance_agreement();
  }

  void on_all_peers_gone() override { outcome.is_alone = true; }

  void advance_agreement() {
    agreement.advance(world.now_);
    if (outcome.is_shrinking && (acceptor.is_decided || agreement.error()))
      world.finish_shrink(rank);
    const Time due = agreement.next_timer();
    if (due == Time::max() || std::exchange(agreement_timer, due) == due) return;
    world.after(due - world.now_, [this, due] {
      world.on_rank(rank, [this, due] {
        if (agreement_timer != due) return;
        agreement_timer = {};
        advance_agreement();
      });
    });
  }

  // A request that arrives after its sender has given up still takes effect.
  void send(int peer, const AgreementRequest& request, std::chrono::milliseconds timeout) override {
    const int number = queries[peer] = ++last_query;
    const auto finish = [=, this](QueryOutcome result, const AcceptorState& state) {
      world.on_rank(rank, [=, this] {
        if (!queries.contains(peer) || queries.at(peer) != number) return;
        queries.erase(peer);
        agreement.on_attempt(peer, result, state, world.now_);
        advance_agreement();
      });
    };
    world.after(timeout, [=] { finish(QueryOutcome::silent, {}); });
    world.connect(rank, peer, [=, this, &other = *world.nodes_[peer]] {
      const auto reply = [=, this](QueryOutcome result, const AcceptorState& state) {
        world.send(peer, rank, [=] { finish(result, state); });
      };
      const auto answer = [=, this, &other] {
        reply(QueryOutcome::answered, other.agreement.on_request(rank, request, world.now_));
        other.advance_agreement();
      };
      if (world.now_ < other.end_of_exit)
        return reply(QueryOutcome::answered, other.vote(request.proposal));
      other.has_ended() ? reply(QueryOutcome::refused, {}) : world.on_rank(peer, answer);
    });
  }

  void cancel(int peer) override { queries.erase(peer); }

  void tell_agreements(const std::vector<int>& ranks,
                       const std::function<void(Agreement&)>& handle) {
    world.notify(rank, ranks, [=, this](int to) {
      handle(world.nodes_[to]->agreement);
      world.nodes_[to]->advance_agreement();
    });
  }

  void announce(const std::vector<int>& ranks, const Proposal& decision, bool is_relayed) override {
    tell_agreements(ranks, [=](Agreement& other) { other.on_decision(decision, is_relayed); });
  }

  void announce(const std::vector<int>& ranks, const QuorumFailure& failure) override {
    tell_agreements(ranks, [=, this](Agreement& other) { other.on_failure(failure, world.now_); });
  }

  void announce_news(const std::vector<int>& ranks) override {
    tell_agreements(ranks, [this](Agreement& other) { other.on_news_of(rank, world.now_); });
  }

  AcceptorState vote(const Proposal& proposal) override {
    if (proposal.ballot > 0 && outcome.has_left && !has_voted)
      return {AcceptorState::Standing::abstains};
    has_voted = has_voted || proposal.ballot > 0;
    acceptor.consider(proposal);
    AcceptorState state = acceptor;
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
  DeathReports reports;
  Time timer{};
  int attempt = 0;
  std::vector<MonitorLink*> links;

  AcceptorState acceptor;
  bool has_voted = false;
  Agreement agreement;
  Time agreement_timer{};
  std::map<int, int> queries;  // The number of the attempt that is under way, by peer.
  int last_query = 0;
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
  return std::ranges::none_of(
      nodes_, [](const auto& node) { return node->outcome.is_shrinking && !node->has_ended(); });
}

// `arrive` runs in the kernel of `to`.
void Simulation::send(int from, int to, std::function<void()> arrive, Duration timeout) {
  if (host_of(from) == host_of(to)) return after(random(Duration(100us)), std::move(arrive));
  const bool is_cut = cuts_.contains(std::minmax({host_of(from), host_of(to)}));
  if (sides_[host_of(from)] == sides_[host_of(to)] && !is_cut &&
      random(100) >= config_.loss_percent)
    return after(random(config_.longest_delay), std::move(arrive));
  if (timeout > kLastRetransmission) return;
  after(timeout, [=, this] { send(from, to, arrive, 2 * timeout); });
}

// `arrive` runs in the kernel of `to`, with the first message of a new connection.
void Simulation::connect(int from, int to, std::function<void()> arrive) {
  ++connections_;
  const auto send_message = [=, this] { send(from, to, arrive); };
  send(from, to, [=, this] { send(to, from, send_message, 1s); }, 1s);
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
    votes = closer.has_voted ? std::deque{kAgreement} : std::deque<std::uint64_t>();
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

// Sends notices a batch at a time. The sender may die in between.
void Simulation::notify(int from, std::vector<int> ranks, const std::function<void(int)>& handle) {
  const auto end_of_batch =
      ranks.begin() + std::min<std::ptrdiff_t>(kCallsAtOnce, std::ssize(ranks));
  for (const int to : std::span(ranks.begin(), end_of_batch)) {
    connect(from, to, [=, this, deadline = now_ + timers::kSilence] {
      if (now_ <= deadline) on_rank(to, [=] { handle(to); });
    });
  }
  ranks.erase(ranks.begin(), end_of_batch);
  if (ranks.empty()) return;
  after(config_.longest_delay,
        [=, this] { on_rank(from, [=, this] { notify(from, ranks, handle); }); });
}

void Simulation::shrink(int rank) {
  on_rank(rank, [this, rank] {
    Node& node = *nodes_[rank];
    if (node.outcome.is_shrinking || node.outcome.members) return;
    node.outcome.has_called_shrink = node.outcome.is_shrinking = true;
    node.agreement.enter({config_.shrink_timeout, config_.shrink_timeout}, now_);
    node.advance_agreement();
  });
}

void Simulation::finish_shrink(int rank) {
  Node& node = *nodes_[rank];
  node.outcome.is_shrinking = false;
  node.outcome.end_of_shrink = now_;
  try {
    if (!node.acceptor.is_decided) std::rethrow_exception(node.agreement.error());
  } catch (const RemoteError& error) {
    node.outcome.error = error.what();
    return;
  }
  const Proposal decision = node.acceptor.accepted;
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
  after({}, [this, rank] { on_decision(rank); });
}

}  // namespace gloo_rocm
