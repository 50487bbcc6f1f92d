#include "gloo_rocm/mesh/liaison.h"

#include "support/text.h"

namespace gloo_rocm {

Liaison::Liaison(Switchboard& switchboard, const Directory& directory, Bell& bell)
    : Errand(switchboard.thread()), switchboard_(switchboard), directory_(directory), bell_(bell) {
  switchboard.connect(*this);
}

Liaison::~Liaison() {
  switchboard_.disconnect(*this);
}

News Liaison::take_news() {
  has_news_ = false;
  return std::exchange(news_, {});
}

void Liaison::ring() noexcept {
  has_news_ = true;
  bell_.ring();
}

Linking* Liaison::linking(Traffic traffic, int peer) {
  const auto found = linkings_.find({traffic, peer});
  if (found != linkings_.end()) return found->second.get();
  return (linkings_[{traffic, peer}] = std::make_unique<Linking>(*this, traffic, peer)).get();
}

void Liaison::want(Traffic traffic, int peer, std::chrono::milliseconds timeout) {
  if (Linking* under_way = linking(traffic, peer)) under_way->want(timeout);
}

void Liaison::admit(Traffic traffic, int peer, Descriptor socket) {
  if (Linking* under_way = linking(traffic, peer)) under_way->admit(std::move(socket));
}

// A link for messages has memory of its own, or a peer that does not read would hold up the others.
std::shared_ptr<Segment> Liaison::offer_memory(const Connection& connection) {
  const bool is_shared = connection.traffic == Traffic::collectives;
  Descriptor private_memory;
  std::shared_ptr<Segment> private_segment;
  Descriptor& memory = is_shared ? memory_ : private_memory;
  std::shared_ptr<Segment>& segment = is_shared ? segment_ : private_segment;
  if (!segment) {
    memory = Segment::create(directory_.group().size);
    segment = std::make_shared<Segment>(memory, directory_.group().size);
  }
  send_message(connection.socket.get(), "", Deadline::now(), memory.get());
  return segment;
}

void Liaison::deliver(Connection connection) {
  const Connection& delivered = news_.connections.emplace_back(std::move(connection));
  forget(delivered.traffic, delivered.peer);
  ring();
}

void Liaison::suspect(const std::exception_ptr& cause) {
  suspicion_ = cause;
  suspicion_due_ = Deadline::after(kNoticeGrace);
  poke();
}

void Liaison::advance() noexcept {
  if (!suspicion_due_.has_passed()) return;
  suspicion_due_ = Deadline::never();
  conclude(suspicion_);
}

void Liaison::conclude(const std::exception_ptr& cause) noexcept {
  if (cause_) return;
  cause_ = cause;
  try {
    if (const std::optional<Failure> notice = notice_of(cause)) {
      if (notice->blames(directory_.group().rank)) switchboard_.free_reserve();
      announcement_.emplace(switchboard_.thread(), directory_, *notice,
                            [this] { publish_verdict(); });
      return;
    }
  } catch (const std::exception&) {
    // The others find out when this rank leaves.
  }
  publish_verdict();
}

std::optional<Failure> Liaison::notice_of(const std::exception_ptr& cause) const {
  const int rank = directory_.group().rank;
  try {
    std::rethrow_exception(cause);
  } catch (const Failure& failure) {
    // Two ranks may have no route to each other, so rank 0 passes on what it is told.
    if (failure.is_hearsay() && rank != 0) return std::nullopt;
    return failure;
  } catch (const std::exception& error) {
    return Failure(Failure::Kind::peer, concat(directory_.name(rank), " failed: ", explain(error)),
                   rank);
  }
}

void Liaison::publish_verdict() noexcept {
  announcement_.reset();
  switchboard_.restore_reserve();
  news_.verdict = cause_;
  has_announced_.notify_all();
  ring();
}

void Liaison::finish_announcing(ServiceThread::Lock& lock) {
  has_announced_.wait(lock, [this] { return !announcement_; });
}

}  // namespace gloo_rocm
