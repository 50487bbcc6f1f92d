#include "gloo_rocm/group/connections.h"

#include <utility>

#include "support/log.h"
#include "support/text.h"

namespace gloo_rocm {

Mesh::Mesh(std::shared_ptr<Switchboard> switchboard, Directory directory)
    : switchboard_(std::move(switchboard)),
      directory_(std::move(directory)),
      topology_(directory_.topology(settings().rails)),
      ranks_in_this_process_(directory_.ranks_in_this_process()),
      links_(group(), settings().transport) {
  if (group().rank == 0 && settings().tuning.is_for_others_than(topology_)) {
    log(LogLevel::info, "the tuning file has no rules for ", group().size, " ranks on ",
        topology_.hosts.count(), " hosts with the links ",
        TuningFormat::kLinks[topology_.has_sockets ? 1 : 0]);
  }
  const ServiceThread::Lock lock = switchboard_->thread().lock();
  liaison_ = std::make_unique<Liaison>(*switchboard_, directory_, journal_, bell_);
}

Mesh::~Mesh() {
  ServiceThread::Lock lock = switchboard_->thread().lock();
  liaison_->finish_announcing(lock);
  liaison_.reset();
  // The last group leaves that to the switchboard, which goes with it.
  if (switchboard_.use_count() > 1) switchboard_->thread().settle(lock);
}

void Mesh::want(Traffic traffic, std::span<const int> peers, std::chrono::milliseconds timeout) {
  const ServiceThread::Lock lock = switchboard_->thread().lock();
  for (const int peer : peers) liaison_->want(traffic, peer, timeout);
}

std::vector<int> Mesh::take_news() {
  if (!liaison_->has_news()) return {};
  News news = [this] {
    const ServiceThread::Lock lock = switchboard_->thread().lock();
    return liaison_->take_news();
  }();
  if (news.verdict.cause) verdict_ = news.verdict;
  if (news.dead_rank) {
    dead_rank_ = news.dead_rank;
    log(LogLevel::info, name(*dead_rank_), " ", kPeerIsGone);
  }
  std::vector<int> correspondents;
  for (Connection& connection : news.connections) {
    if (connection.traffic == Traffic::messages) correspondents.push_back(connection.peer);
    log(LogLevel::info, name(group().rank), " has a link to ", name(connection.peer), " for ",
        describe(connection.traffic),
        connection.own_memory ? " through shared memory"
        : connection.stream   ? " over TLS"
                              : " over TCP");
    links_.add(std::move(connection));
  }
  return correspondents;
}

void Mesh::abort(const std::string& cause) const {
  const std::exception_ptr error = std::make_exception_ptr(AbortError(cause));
  const ServiceThread::Lock lock = switchboard_->thread().lock();
  liaison_->abort(error);
}

std::vector<int> Mesh::abort_to_shrink() const {
  const std::exception_ptr error =
      std::make_exception_ptr(AbortError("the communicator is being shrunk"));
  const ServiceThread::Lock lock = switchboard_->thread().lock();
  liaison_->give_up(error);
  return liaison_->late_ranks();
}

void Mesh::probe() noexcept {
  const ServiceThread::Lock lock = switchboard_->thread().lock();
  liaison_->probe();
}

void Mesh::report(const std::exception_ptr& error) noexcept {
  const ServiceThread::Lock lock = switchboard_->thread().lock();
  try {
    try {
      std::rethrow_exception(error);
    } catch (const LinkError& broken) {
      liaison_->suspect(broken);
    } catch (const Overdue& overdue) {
      liaison_->investigate(overdue);
    }
  } catch (const std::exception&) {
    liaison_->conclude(std::current_exception());
  }
}

}  // namespace gloo_rocm
