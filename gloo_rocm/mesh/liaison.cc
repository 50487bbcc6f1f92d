#include "gloo_rocm/mesh/liaison.h"

#include "support/text.h"

namespace gloo_rocm {

Liaison::Liaison(Switchboard& switchboard, const Directory& directory, const Journal& journal,
                 Bell& bell)
    : Errand(switchboard.thread()),
      switchboard_(switchboard),
      directory_(directory),
      journal_(journal),
      bell_(bell) {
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
  Arena own_arena;
  auto& [memory, segment] =
      connection.traffic == Traffic::messages ? own_arena : arenas_[index_of(connection.traffic)];
  if (!segment) {
    memory = Segment::create(directory_.group().size);
    segment = std::make_shared<Segment>(memory, directory_.group().size);
  }
  send_message(connection.socket.get(), "", Deadline::passed(), memory.get());
  return segment;
}

void Liaison::deliver(Connection connection) {
  const Connection& delivered = news_.connections.emplace_back(std::move(connection));
  forget(delivered.traffic, delivered.peer);
  ring();
}

void Liaison::suspect(const LinkError& broken) {
  hold_back(std::make_exception_ptr(Failure(
      Failure::Kind::peer, concat(directory_.name(broken.peer), " ", broken.what()), broken.peer)));
  if (broken.what() != std::string_view(kPeerIsGone)) return;
  call_on_suspect_.emplace(directory_, WireWriter().put(Topic::status)).ask(broken.peer);
}

void Liaison::hear_suspect() try {
  for (Reply& reply : call_on_suspect_->advance()) {
    if (reply.kind != Reply::Kind::answered || reply.body.get<std::uint8_t>() == 0) continue;
    suspicion_ = std::make_exception_ptr(
        Failure(Failure::Kind::peer,
                concat(directory_.name(reply.rank), " is alive, but its link to ",
                       directory_.name(directory_.group().rank), " has been cut"),
                reply.rank));
  }
} catch (const Error&) {
  call_on_suspect_.reset();  // It would only have changed the words.
}

Deadline Liaison::watch(std::vector<pollfd>& events) const {
  return call_on_suspect_ ? std::min(call_on_suspect_->watch(events), suspicion_due_)
                          : suspicion_due_;
}

void Liaison::hold_back(const std::exception_ptr& cause) {
  suspicion_ = cause;
  suspicion_due_ = Deadline::after(kNoticeGrace);
  poke();
}

// A rank may have left because it has seen a death through another communicator.
void Liaison::advance() noexcept try {
  if (call_on_suspect_) hear_suspect();
  if (!suspicion_due_.has_passed()) return;
  suspicion_due_ = Deadline::never();
  call_on_suspect_.reset();
  if (!end_of_mourning_.has_passed()) throw directory_.loss_of(*dead_rank_);
  conclude(suspicion_);
} catch (const std::exception&) {
  conclude(std::current_exception());
}

void Liaison::give_up(const std::exception_ptr& cause) {
  if (!suspicion_ && !has_failed()) hold_back(cause);
  news_.verdict = {has_failed() ? verdict_.cause : suspicion_};
  ring();
}

std::vector<int> Liaison::late_ranks() const {
  return has_failed() ? as_notice().late() : std::vector<int>();
}

void Liaison::abort(const std::exception_ptr& cause) noexcept {
  conclude(suspicion_ ? suspicion_ : cause);
  publish_verdict();
}

void Liaison::investigate(const Overdue& overdue) {
  if (has_failed()) return;
  suspicion_ = std::make_exception_ptr(Failure::timeout(overdue.what(), overdue.awaited));
  inquiry_.emplace(switchboard_.thread(), directory_, journal_.read(), dead_rank_, overdue,
                   [this](const std::optional<Failure>& found) {
                     conclude(found ? std::make_exception_ptr(*found) : suspicion_);
                   });
}

void Liaison::probe() noexcept try {
  if (inquiry_ || has_failed()) return;
  Status status = journal_.read();
  if (!status.is_in_call || status.awaited.empty()) return;
  inquiry_.emplace(switchboard_.thread(), directory_, std::move(status), dead_rank_, std::nullopt,
                   [this](const std::optional<Failure>& found) {
                     found ? conclude(std::make_exception_ptr(*found)) : inquiry_.reset();
                   });
} catch (const std::exception&) {
  return;  // The next one may have the memory.
}

void Liaison::mourn(int job_rank) {
  if (dead_rank_) return;
  dead_rank_ = directory_.rank_of(job_rank);
  if (!dead_rank_) return;
  news_.dead_rank = dead_rank_;
  end_of_mourning_ = Deadline::after(std::chrono::seconds(2));
  ring();
  if (!suspicion_) inquiry_.reset();
  probe();
}

void Liaison::be_alone() {
  if (dead_rank_ || directory_.group().size == 1) return;
  news_.dead_rank = directory_.group().at(1);
  ring();
}

void Liaison::hear(const Failure& failure, std::uint32_t sequence) {
  adopt({std::make_exception_ptr(failure), sequence});
}

void Liaison::adopt(Verdict verdict) noexcept {
  if (has_failed()) return;
  verdict_ = std::move(verdict);
  inquiry_.reset();
  try {
    const Failure notice = as_notice();
    WireWriter body;
    notice.write(
        body.put(Topic::failure).put(verdict_.sequence.value_or(journal_.read().next_sequence())));
    Porter* lender = notice.blames(directory_.group().rank) ? switchboard_.porter() : nullptr;
    announcement_.emplace(switchboard_.thread(), directory_, whom_to_tell(notice), std::move(body),
                          [this, lender] {
                            if (lender != nullptr) lender->restore_reserve();
                            announcement_.reset();
                            has_announced_.notify_all();
                            publish_verdict();
                          });
    if (lender != nullptr) lender->lend_reserve();
  } catch (const std::exception&) {
    publish_verdict();  // The others find out when this rank leaves.
  }
}

Failure Liaison::as_notice() const try {
  std::rethrow_exception(verdict_.cause);
} catch (const Failure& failure) {
  return failure;
} catch (const std::exception& error) {
  const int rank = directory_.group().rank;
  return {Failure::Kind::peer, concat(directory_.name(rank), " failed: ", explain(error)), rank};
}

// The finder tells all, and so does rank 0, in case two ranks have no route to each other. The
// others tell those that will see them leave, who might otherwise blame them before the finder's
// notice has come.
std::vector<int> Liaison::whom_to_tell(const Failure& notice) const {
  constexpr std::size_t kMostRetold = 32;
  if (!notice.is_hearsay() || directory_.group().rank == 0) return directory_.group().others();
  std::set<int> peers;
  for (const auto& [link, linking] : linkings_) {
    if (peers.size() < kMostRetold) peers.insert(link.second);
  }
  return {peers.begin(), peers.end()};
}

void Liaison::publish_verdict() noexcept {
  news_.verdict = verdict_;
  ring();
}

void Liaison::finish_announcing(ServiceThread::Lock& lock) {
  has_announced_.wait(lock, [this] { return !announcement_; });
}

}  // namespace gloo_rocm
