#include "gloo_rocm/engine/engine.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "support/log.h"
#include "support/remote_error.h"

namespace gloo_rocm {
namespace {

// How long a collective that has ended on the rank which failed later may still take here.
constexpr std::chrono::milliseconds kReprieve{250};

// The calls that led up to the last one, for the errors that are found by comparing ranks.
std::string history(const Status& status, int rank) {
  constexpr std::ptrdiff_t kShown = 3;
  auto last = status.calls.end() - (status.is_in_call ? 1 : 0);
  std::vector<CallHeader> before(last - std::min(last - status.calls.begin(), kShown), last);
  std::erase_if(before, [](const CallHeader& call) { return call.signature.form == Form::start; });
  if (before.empty()) return "";
  return concat(". Before that, rank ", rank, " called ",
                join(before, ", ", [](const CallHeader& call) { return describe(call); }));
}

}  // namespace

Engine::Engine(std::shared_ptr<Switchboard> switchboard, Directory directory)
    : mesh_(std::move(switchboard), std::move(directory)),
      collectives_(mesh_, Traffic::collectives, last_algorithm_),
      p2p_(mesh_) {}

void Engine::post(Posted operation) {
  {
    const std::lock_guard lock(posted_mutex_);
    if (is_closed_) throw InvalidArgument("this communicator is being destroyed");
    posted_.push_back(operation);
    has_posted_ = true;
  }
  mesh_.bell().ring();
}

void Engine::wind_down() noexcept {
  is_winding_down_ = true;
  mesh_.bell().ring();
}

bool Engine::try_to_close() noexcept {
  const std::lock_guard lock(posted_mutex_);
  return is_closed_ = posted_.empty();
}

void Engine::take_posted() noexcept {
  std::vector<Posted> taken;
  {
    const std::lock_guard lock(posted_mutex_);
    taken.swap(posted_);
    has_posted_ = false;
  }
  for (const Posted& posted : taken) std::visit([this](auto* each) { admit(*each); }, posted);
}

void Engine::admit(CollectiveCall& call) noexcept {
  if (failure_) return call.finish(failure_);
  try {
    if (call.tag == 0) return collectives_.add(call);
    if (!tagged_) tagged_ = std::make_unique<TaggedCollectives>(mesh_, last_algorithm_);
    tagged_->add(call);
  } catch (const std::exception&) {
    fail(std::current_exception());
    call.finish(as_public(std::current_exception(), name_of(call.header.signature)));
  }
}

void Engine::admit(P2pCall& message) noexcept {
  if (failure_) return message.finish(failure_);
  try {
    p2p_.add(message);
  } catch (const std::exception&) {
    fail(std::current_exception());
    message.finish(as_public(std::current_exception(), describe(message)));
  }
}

template <class Step>
bool Engine::attempt(Part part, Step step) noexcept {
  try {
    return !context_ && step();
  } catch (const std::exception&) {
    fail(std::current_exception(), part);
    return true;
  }
}

bool Engine::answer_bell() {
  if (has_posted_) take_posted();
  try {
    for (const int peer : mesh_.take_news()) p2p_.open_line(peer);
  } catch (const std::exception&) {
    fail(std::current_exception());
  }
  if (is_winding_down_) p2p_.begin_closing();
  return true;
}

bool Engine::advance() noexcept {
  bool has_moved = mesh_.bell().take() && answer_bell();
  if (mesh_.verdict().cause && !context_ && must_heed_verdict()) stop(Part::either);
  if (context_) return conclude() || has_moved;
  has_moved |= attempt(Part::collectives, [this] { return collectives_.advance(); });
  if (tagged_) has_moved |= attempt(Part::tagged, [this] { return tagged_->advance(); });
  if (p2p_.needs_attention())
    has_moved |= attempt(Part::messages, [this] { return advance_messages(); });
  if (has_moved && !context_ && std::exchange(is_awaiting_, false)) mesh_.journal().await({});
  return has_moved;
}

bool Engine::advance_messages() {
  return p2p_.advance() || (is_winding_down_ && are_collectives_idle() && p2p_.cancel_unmatched());
}

// A rank that is a little behind finishes the call that it is in, so that all fail in the same one.
bool Engine::must_heed_verdict() {
  if (is_idle()) return is_winding_down_;
  const std::optional<std::uint32_t> sequence = mesh_.verdict().sequence;
  if (collectives_.is_idle() || !sequence || !precedes(collectives_.sequence(), *sequence))
    return true;
  if (!end_of_reprieve_) end_of_reprieve_ = Deadline::after(kReprieve);
  return end_of_reprieve_->has_passed();
}

Deadline Engine::watch(std::vector<pollfd>& events) noexcept {
  try {
    mesh_.bell().watch(events);
    if (context_) return Deadline::never();
    std::vector<int> awaited = collectives_.awaited();
    if (tagged_) std::ranges::copy(tagged_->awaited(), std::back_inserter(awaited));
    p2p_.name_awaited(awaited);
    mesh_.journal().await(distinct_ranks(std::move(awaited)));
    is_awaiting_ = true;
    return std::min({collectives_.watch(events), p2p_.watch(events),
                     tagged_ ? tagged_->watch(events) : Deadline::never(),
                     end_of_reprieve_.value_or(Deadline::never())});
  } catch (const std::exception&) {
    fail(std::current_exception());
    return Deadline::passed();
  }
}

// What happened before the watches were set wakes nobody.
bool Engine::look_again() noexcept {
  const bool has_moved = advance();
  wake_peers();
  return attempt(Part::collectives, [this] { return collectives_.check_stall(), false; }) ||
         (tagged_ && attempt(Part::tagged, [this] { return tagged_->check_stall(), false; })) ||
         attempt(Part::messages, [this] { return p2p_.check_timeouts(), false; }) || has_moved;
}

void Engine::unwatch(const std::vector<pollfd>& events) noexcept {
  mesh_.bell().unwatch(events);
  collectives_.unwatch(events);
  if (tagged_) tagged_->unwatch(events);
  p2p_.unwatch(events);
}

void Engine::fail(const std::exception_ptr& error, Part part) noexcept {
  if (context_) return;
  mesh_.report(error);
  stop(part);
}

std::string Engine::context_of(Part part) const {
  if (part == Part::messages && !p2p_.is_idle()) return p2p_.context();
  if (!are_tagged_idle() && (part == Part::tagged || collectives_.is_idle()))
    return tagged_->context();
  return collectives_.is_idle() ? p2p_.context() : collectives_.context();
}

void Engine::stop(Part part) noexcept {
  try {
    context_ = context_of(part);
  } catch (const std::bad_alloc&) {
    context_.emplace("a call failed");  // Short enough to need no allocation.
  }
  collectives_.abandon();
  if (tagged_) tagged_->abandon();
  p2p_.abandon();
}

// Calls end only once the other ranks have been told, since this process may exit right after.
bool Engine::conclude() noexcept {
  if (failure_ || !mesh_.verdict().cause) return false;
  failure_ = as_public(mesh_.verdict().cause, *context_,
                       [this] { return history(mesh_.journal().read(), mesh_.group().rank); });
  try {
    std::rethrow_exception(failure_);
  } catch (const std::exception& error) {
    if (!is_idle()) log(LogLevel::error, error.what());
  }
  collectives_.fail_all(failure_);
  if (tagged_) tagged_->fail_all(failure_);
  p2p_.fail_all(failure_);
  return true;
}

}  // namespace gloo_rocm
