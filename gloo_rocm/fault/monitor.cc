#include "gloo_rocm/fault/monitor.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/fault/protocol.h"

namespace gloo_rocm {
namespace {

using Direction = FailureDetector::Direction;

// Both ends keep only the latest votes, so that memory does not grow with each shrink.
constexpr std::size_t kMostVotes = 1024;
constexpr std::size_t kLongestVoteList = (kMostVotes + 1) * sizeof(std::uint64_t);

void remember(std::deque<std::uint64_t>& votes, std::uint64_t agreement) {
  votes.push_back(agreement);
  if (votes.size() > kMostVotes) votes.pop_front();
}

std::string encode_votes(const std::deque<std::uint64_t>& votes, bool is_goodbye = false) {
  WireWriter writer;
  writer.put(is_goodbye).put(static_cast<std::uint32_t>(votes.size()));
  for (const std::uint64_t agreement : votes) writer.put(agreement);
  return writer.bytes();
}

}  // namespace

Monitor::Monitor(Listener& listener, Notices& notices, const RankMap& job,
                 std::function<void(int rank)> on_death, std::function<void()> on_all_peers_gone)
    : Handler(listener.loop()),
      listener_(listener),
      notices_(notices),
      job_(job),
      on_death_(std::move(on_death)),
      on_all_peers_gone_(std::move(on_all_peers_gone)),
      detector_(job.group(), *this),
      reports_(job.group(), *this) {}

// A rank that a firewall has cut off may take the living ranks beyond it for dead.
void Monitor::on_notice(int from, WireReader& body) {
  if (left_out_.contains(from)) return;
  const bool is_broadcast = body.get<bool>();
  reports_.on_notice(read_ranks(body, job_.group().size), is_broadcast);
  wake();
}

void Monitor::tell(const std::vector<int>& ranks, const std::vector<int>& dead, bool is_broadcast) {
  WireWriter notice;
  write_ranks(notice.put(Topic::death).put(is_broadcast), dead);
  notices_.send(job_, ranks, notice);
}

void Monitor::accept(int rank, Connection connection) {
  if (!has_left_) add(rank, std::move(connection), Direction::incoming);
}

void Monitor::add(int rank, Connection connection, Direction direction) {
  connection.send(encode_votes(votes_));
  peers_.push_back({rank, std::move(connection), direction});
  detector_.on_connected(rank, direction);
  wake();
}

// A connector that has succeeded must not be dropped, or its peer would see a death.
void Monitor::skip(const std::vector<int>& ranks) {
  left_out_.insert(ranks.begin(), ranks.end());
  if (has_left_) return;
  finish_connecting();
  if (detector_.skip(ranks, Clock::now())) {
    for (Peer& peer : peers_) peer.direction = Direction::incoming;
  }
  if (!detector_.is_connecting()) connector_.reset();
  wake();
}

bool Monitor::announce_vote(std::uint64_t agreement) {
  if (std::ranges::count(votes_, agreement) > 0) return true;
  if (has_left_) return false;
  for (Peer& peer : peers_) peer.connection.send(encode_votes({agreement}));
  remember(votes_, agreement);
  wake();
  return true;
}

// A client may already rely on a connection whose confirmation this rank has not read.
void Monitor::say_goodbye() noexcept try {
  if (std::exchange(has_left_, true)) return;
  const std::string goodbye = encode_votes(votes_, /*is_goodbye=*/true);
  finish_connecting();
  connector_.reset();
  for (Peer& peer : std::exchange(peers_, {})) peer.connection.send(goodbye);
  listener_.for_each_unconfirmed(
      Purpose::monitor, [&](const Hello& /*hello*/, Connection& client) { client.send(goodbye); });
  wake();
} catch (const std::exception&) {
  return;  // The other ranks take it for a death.
}

void Monitor::connect(int rank, std::chrono::milliseconds timeout) {
  Connector::Target target = job_.target(rank, Purpose::monitor);
  target.deadline = Deadline::after(timeout);
  connector_rank_ = rank;
  connector_.emplace(loop(), std::move(target), [this] { wake(); });
}

void Monitor::finish_connecting() {
  if (!connector_ || !connector_->is_done()) return;
  try {
    add(connector_rank_, connector_->take(), Direction::outgoing);
  } catch (const ConnectionError&) {
    using enum FailureDetector::ConnectFailure;
    detector_.on_connect_failed(connector_->was_refused()   ? refused
                                : connector_->was_dropped() ? dropped
                                                            : silent,
                                Clock::now());
  } catch (const std::exception&) {
    detector_.on_own_error(Clock::now());
  }
  connector_.reset();
}

// None while the connection is open.
std::optional<FailureDetector::Closure> Monitor::read(Peer& peer) try {
  while (std::optional<WireReader> message = peer.connection.receive(kLongestVoteList)) {
    const bool is_goodbye = message->get<bool>();
    if (!peer.votes) peer.votes.emplace();
    for (auto left = message->get<std::uint32_t>(); left > 0; --left)
      remember(*peer.votes, message->get<std::uint64_t>());
    if (is_goodbye) return FailureDetector::Closure::goodbye;
  }
  return std::nullopt;
} catch (const ConnectionError& error) {
  return error.cause() == ConnectionError::Cause::closed ? FailureDetector::Closure::closed
                                                         : FailureDetector::Closure::reset;
}

void Monitor::advance() noexcept try {
  if (has_left_) return;
  finish_connecting();
  peers_.remove_if([this](Peer& peer) {
    const std::optional<FailureDetector::Closure> closure = read(peer);
    if (closure) detector_.on_closed(peer.rank, peer.direction, *closure, peer.votes, Clock::now());
    return closure.has_value();
  });
  detector_.advance(Clock::now());
  reports_.advance(Clock::now());
} catch (const std::exception&) {
  connector_.reset();
  detector_.on_own_error(Clock::now());
}

Deadline Monitor::watch(std::vector<pollfd>& events) const {
  for (const Peer& peer : peers_) peer.connection.watch(events);
  return has_left_ ? Deadline::never()
                   : Deadline::at(std::min(detector_.next_timer(), reports_.next_timer()));
}

}  // namespace gloo_rocm
