#include "rendezvous/newcomers.h"

#include <algorithm>
#include <utility>

#include "control/connector.h"
#include "control/shared_port.h"
#include "rendezvous/rendezvous.h"
#include "support/thread.h"

namespace gloo_rocm {
namespace {

using std::chrono::milliseconds;
using namespace std::chrono_literals;

constexpr std::size_t kLongestTicket = 1 << 20;

// An invitation that a killed group has left may lead to a host that does not answer.
constexpr milliseconds kTimeToConnect = 4s;

std::string name_of(const PeerInfo& newcomer) {
  return concat("a newcomer (", newcomer.host_name, ", pid ", newcomer.pid, ")");
}

}  // namespace

void Ticket::write(WireWriter& writer) const {
  job.write(writer.put(rank).put(members).put(size));
  writer.put(unique_id);
}

Ticket Ticket::read(WireReader& reader) {
  Ticket ticket{reader.get<int>(), reader.get<int>(), reader.get<int>()};
  ticket.job = JobId::read(reader);
  ticket.unique_id = reader.get_string();
  if (ticket.members < 1 || ticket.rank < ticket.members || ticket.size <= ticket.rank ||
      ticket.size > UINT16_MAX) {
    throw ConnectionError("a ticket is damaged");
  }
  return ticket;
}

Recruiter::Recruiter(Store& store, Participant self, const ListenConfig& config, int wanted)
    : loop_(per_process<EventLoop>()),
      store_(store),
      self_(std::move(self)),
      wanted_(static_cast<std::size_t>(wanted)) {
  const Token token(random_hex(16), self_.key);
  self_.info = PeerInfo::of_this_process();
  const EventLoop::Lock lock = loop_->lock();
  const std::shared_ptr<SharedPort> shared = SharedPort::acquire(*loop_, config, self_.rank);
  shared->set_addresses(self_.info, config);
  invitation_ = UniqueId{token.id, self_.info, self_.job}.sign(self_.key);
  try {
    listener_.emplace(SharedPort::port_of(shared)).serve(*this, {token});
  } catch (const std::bad_alloc&) {
    listener_.reset();  // It needs the lock.
    throw;
  }
}

Recruiter::~Recruiter() {
  try {
    if (peek(store_, kInvitationKey) == invitation_) store_.remove(kInvitationKey);
  } catch (...) {
    // An invitation that stays leads nowhere, which newcomers find out.
  }
  const EventLoop::Lock lock = loop_->lock();
  listener_.reset();
}

// The invitation is written each time, since the store may have restarted, or another job may have
// written its own.
bool Recruiter::await_newcomers(Deadline deadline) {
  store_.set(kInvitationKey, invitation_);
  EventLoop::Lock lock = loop_->lock();
  const bool has_ended = listener_->wait(lock, deadline, [this] {
    if (newcomers_.size() == wanted_) newcomers_.remove_if(std::mem_fn(&Newcomer::is_gone));
    return newcomers_.size() == wanted_ || shortage_;
  });
  if (shortage_) std::rethrow_exception(shortage_);
  return has_ended;
}

void Recruiter::issue(Ticket first) {
  const EventLoop::Lock lock = loop_->lock();
  for (Newcomer& newcomer : newcomers_) {
    WireWriter writer;
    first.write(writer.put(true));
    newcomer.connection.send(writer.bytes());
    newcomer.rank = first.rank++;
  }
}

void Recruiter::check_newcomers() {
  const EventLoop::Lock lock = loop_->lock();
  for (Newcomer& newcomer : newcomers_) {
    if (newcomer.is_gone())
      throw RemoteError::peer(newcomer.rank, name_of(newcomer.info), " has died or given up");
  }
}

void Recruiter::dismiss() {
  const EventLoop::Lock lock = loop_->lock();
  newcomers_.clear();
}

std::string Recruiter::describe_progress() {
  const EventLoop::Lock lock = loop_->lock();
  newcomers_.remove_if(std::mem_fn(&Newcomer::is_gone));
  return concat(newcomers_.size(), " of ", wanted_, " newcomers had come", problem_);
}

// A newcomer sends nothing, so there is something to receive only at the connection's end.
bool Recruiter::Newcomer::is_gone() try {
  return connection.receive(0).has_value();
} catch (const ConnectionError&) {
  return true;
}

Listener::Admission Recruiter::screen(const Hello& hello, const std::exception_ptr& shortage) {
  if (shortage) shortage_ = shortage;
  return hello.purpose == Purpose::join ? Listener::Admission::accept : Listener::Admission::reject;
}

bool Recruiter::on_rejected(const Hello& /*hello*/) {
  problem_ = "; a caller with another secret or release was turned away";
  return true;
}

// A newcomer that is not needed goes back to the store when its connection closes.
void Recruiter::on_connection(const Hello& hello, Connection& connection) {
  const Participant other = JoinRequest::decode(hello).from;
  if (other.config != self_.config) {
    const std::string cause = concat("the group has ", self_.config, ", but ", name_of(other.info),
                                     " has ", other.config);
    connection.send(WireWriter().put(false).put(cause).bytes());
    problem_ = "; " + cause;
  } else if (newcomers_.size() < wanted_) {
    newcomers_.push_back({other.info, std::move(connection)});
  }
}

Applicant::Applicant(Store& store, Participant self, Deadline deadline)
    : loop_(per_process<EventLoop>()), store_(store), self_(std::move(self)), deadline_(deadline) {}

std::optional<Ticket> Applicant::await_ticket() try {
  for (milliseconds pause = 1ms; !deadline_.has_passed(); pause = std::min(2 * pause, 100ms)) {
    to_recruiter_ = {};
    const std::string invitation =
        peek(store_, kInvitationKey,
             std::chrono::ceil<milliseconds>(deadline_.at_most(1s).remaining()) + 1ms);
    try {
      if (!invitation.empty()) connect(invitation);
      if (to_recruiter_) return await_answer();
    } catch (const ConnectionError& error) {
      problem_ = concat("the group's invitation has led nowhere: ", error.what());
    }
    sleep_for(pause, deadline_);
  }
  return std::nullopt;
} catch (const TimeoutError& error) {
  // The built-in store is there only while a group grows.
  problem_ = concat("no group has called grow, or ", error.what());
  return std::nullopt;
}

// Another job's invitation may be a dead job's, and may give way to this job's.
void Applicant::connect(const std::string& invitation) {
  const UniqueId id = UniqueId::decode(invitation);
  if (!id.job.matches(self_.job)) {
    problem_ = describe_other_job("the group that is growing", id.job, "this newcomer", self_.job);
    return;
  }
  EventLoop::Lock lock = loop_->lock();
  Connector connector(*loop_, {.routes = routes_to(id.root, self_.info),
                               .token = Token(id.token, self_.key),
                               .hello = JoinRequest{self_}.to_hello(),
                               .deadline = deadline_.at_most(kTimeToConnect)});
  connector.finish(lock);
  if (connector.rejection() && !UniqueId::verify(self_.key, invitation)) {
    throw RemoteError::mismatch(
        "the group and this newcomer have different secrets, or only one has a secret. Give all "
        "ranks the same GLOO_ROCM_SECRET");
  }
  to_recruiter_ = connector.take();
}

std::optional<Ticket> Applicant::await_answer() {
  problem_ = "the group has been waiting for further newcomers";
  std::optional<WireReader> answer;
  while (!(answer = to_recruiter_.receive(kLongestTicket))) {
    std::vector<pollfd> events;
    to_recruiter_.watch(events);
    if (!wait_for(events, deadline_)) return std::nullopt;
  }
  if (!answer->get<bool>()) throw RemoteError::mismatch(answer->get_string());
  return Ticket::read(*answer);
}

}  // namespace gloo_rocm
