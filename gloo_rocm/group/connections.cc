#include "gloo_rocm/group/connections.h"

#include <utility>

#include "support/log.h"

namespace gloo_rocm {

Connections::Connections(std::shared_ptr<Job> job, RankMap ranks)
    : job_(std::move(job)),
      ranks_(std::move(ranks)),
      topology_(ranks_.topology(settings().rails)),
      ranks_in_this_process_(ranks_.ranks_in_this_process()),
      factory_(settings().transport, job_->tls() != nullptr, group().rank, group().size,
               job_->fabric()),
      links_(group()) {
  if (group().rank == 0 && settings().tuning.is_for_others_than(topology_)) {
    log(LogLevel::info, "the tuning file has no rules for ", group().size, " ranks on ",
        topology_.hosts.count(), " hosts with the links ",
        kTuningLinks[topology_.has_sockets ? 1 : 0]);
  }
  const EventLoop::Lock lock = job_->loop().lock();
  // It is local until nothing can throw, since it must be destroyed under the lock.
  auto errors = std::make_unique<ErrorPropagation>(job_->loop(), job_->listener(), ranks_,
                                                   recorder_, [this] { post_event(); });
  context_.emplace(LinkSetup::Context{settings(), job_->tls(), factory_, *errors,
                                      [this](NewLink link) { on_setup_done(std::move(link)); }});
  job_->attach({*errors, counters_, [this](Traffic traffic, int peer, Connection connection) {
                  LinkSetup* setup = setup_of(traffic, peer);
                  setup ? setup->accept(std::move(connection)) : LinkSetup::decline(connection);
                }});
  errors_ = std::move(errors);
  has_failed_ = errors_->health().error.cause != nullptr;
}

Connections::~Connections() {
  EventLoop::Lock lock = job_->loop().lock();
  errors_->flush(lock);
  job_->detach(ranks_.path());
  setups_.clear();
  errors_.reset();
}

// Null if the link has been made, or has failed.
LinkSetup* Connections::setup_of(Traffic traffic, int peer) {
  const auto found = setups_.find({traffic, peer});
  if (found != setups_.end()) return found->second.get();
  return (setups_[{traffic, peer}] = std::make_unique<LinkSetup>(*context_, traffic, peer)).get();
}

void Connections::connect(Traffic traffic, std::span<const int> peers,
                          std::chrono::milliseconds timeout) {
  const EventLoop::Lock lock = job_->loop().lock();
  for (const int peer : peers) {
    if (LinkSetup* setup = setup_of(traffic, peer)) setup->connect(timeout);
  }
}

void Connections::on_setup_done(NewLink link) {
  std::unique_ptr<LinkSetup>& setup = setups_.at({link.traffic, link.peer});
  if (link.link) new_links_.push_back(std::move(link));
  setup.reset();
  post_event();
}

void Connections::post_event() noexcept {
  has_events_ = true;
  notifier_.notify();
  if (errors_ && errors_->health().error.cause) has_failed_ = true;
}

std::vector<int> Connections::take_events() {
  if (!has_events_) return {};
  EventLoop::Lock lock = job_->loop().lock();
  has_events_ = false;
  const std::size_t known_dead = std::exchange(health_, errors_->health()).dead_ranks.size();
  std::vector<NewLink> links = std::exchange(new_links_, {});
  lock.unlock();
  for (const int rank : std::span(dead_ranks()).subspan(known_dead))
    log(LogLevel::info, name(rank), " ", kPeerIsGone);
  std::vector<int> for_messages;
  for (NewLink& link : links) {
    if (is_for_messages(link.traffic)) for_messages.push_back(link.peer);
    log(LogLevel::info, ranks_.own_name(), " has a link to ", name(link.peer), " for ",
        describe(link.traffic), " ", link.link->describe());
    links_.add(std::move(link));
  }
  return for_messages;
}

void Connections::abort(const std::string& cause) const {
  const std::exception_ptr error = std::make_exception_ptr(AbortError(cause));
  const EventLoop::Lock lock = job_->loop().lock();
  errors_->abort(error);
}

GroupStatus Connections::survey(std::chrono::milliseconds timeout) const {
  EventLoop::Lock lock = job_->loop().lock();
  Survey survey(job_->loop(), job_->status().survey_of(counters_, timeout));
  survey.finish(lock);
  return survey.take_status();
}

void Connections::await_notice() const {
  EventLoop::Lock lock = job_->loop().lock();
  errors_->flush(lock);
}

std::vector<int> Connections::abort_to_shrink() const {
  const std::exception_ptr error =
      std::make_exception_ptr(AbortError("the communicator is being shrunk"));
  const EventLoop::Lock lock = job_->loop().lock();
  if (message_timeout_) errors_->fail(message_timeout_);
  errors_->abort_quietly(error);
  return errors_->late_ranks();
}

void Connections::set_message_timeout(const std::exception_ptr& error) noexcept {
  const EventLoop::Lock lock = job_->loop().lock();
  message_timeout_ = error;
}

void Connections::probe() noexcept {
  const EventLoop::Lock lock = job_->loop().lock();
  errors_->probe();
}

void Connections::report(const std::exception_ptr& error) noexcept {
  const EventLoop::Lock lock = job_->loop().lock();
  try {
    try {
      std::rethrow_exception(error);
    } catch (const LinkError& broken) {
      errors_->on_link_error(broken);
    } catch (const CallTimeout& timeout) {
      errors_->on_timeout(timeout);
    }
  } catch (const std::exception&) {
    errors_->fail(std::current_exception());
  }
}

}  // namespace gloo_rocm
