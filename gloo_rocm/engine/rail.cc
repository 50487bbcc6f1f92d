#include "gloo_rocm/engine/rail.h"

#include <utility>

namespace gloo_rocm {

bool Rail::watch(std::vector<pollfd>& events) const {
  return !is_done_ && with_executor([&](const auto& executor) {
    executor.for_each_pending(
        [&](const Schedule::Send& send) { send.links->watch_send(send.peers, events); },
        [&](const Schedule::Receive& receive) {
          receive.links->watch_receive(receive.peer, events);
        });
    return executor.awaits_workspace();
  });
}

void Rail::unwatch(std::span<const pollfd> events) const {
  for (const auto& links : links_) links->unwatch(events);
}

Awaited Rail::awaited() const {
  Awaited ranks;
  if (is_done_) return ranks;
  with_executor([&](const auto& executor) {
    executor.for_each_pending(
        [&](const Schedule::Send& send) {
          for (const int peer : send.links->holding_up(send.peers)) ranks.deaf.push_back(peer);
        },
        [&](const Schedule::Receive& receive) { ranks.silent.push_back(receive.peer); });
  });
  return ranks;
}

void Rail::abandon() noexcept {
  if (std::exchange(is_done_, true)) return;
  staging_ != nullptr ? staging_->abandon() : host_.abandon();
}

void Rail::throw_disagreement(const WrongLabel& error) const {
  const Label expected = with_executor([](const auto& executor) { return executor.label(); });
  throw Failure(Failure::Kind::mismatch,
                describe_disagreement(mesh_.name(mesh_.group().rank), CallHeader::of(expected),
                                      mesh_.name(error.peer), CallHeader::of(error.label)));
}

}  // namespace gloo_rocm
