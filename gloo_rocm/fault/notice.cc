#include "gloo_rocm/fault/notice.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/fault/timers.h"

namespace gloo_rocm {

Notice::Notice(EventLoop& loop, RankMap group, Config config)
    : group_(std::move(group)),
      config_(std::move(config)),
      called_(config_.ranks.begin(), config_.ranks.end()),
      unreached_(called_),
      first_(loop, config_.ranks, [this] {
        Rpc::Config first = rpc(timers::kNotice);
        first.deadline = Deadline::after(timers::kAllNotices);
        first.on_done = [this] { try_again(); };
        return first;
      }()) {}

Rpc::Config Notice::rpc(std::chrono::milliseconds time_for_each) {
  const auto target = [this, time_for_each](int rank) {
    Connector::Target notice = group_.target(rank, Purpose::notice, config_.body);
    notice.deadline = Deadline::after(time_for_each);
    return notice;
  };
  const auto on_reply = [this](const Rpc::Reply& reply) {
    const bool is_gone = reply.outcome == RpcOutcome::refused;
    if (reply.outcome == RpcOutcome::answered || (is_gone && !reply.has_silent_route))
      unreached_.erase(reply.rank);
    if (is_gone && config_.skips_to_next_living) on_refusal(reply.rank);
    return true;
  };
  return {target, on_reply, config_.on_change};
}

void Notice::on_refusal(int rank) {
  gone_.insert(rank);
  const Group group = group_.group();
  while (distance_ < group.size && gone_.contains(group.at(distance_))) ++distance_;
  if (distance_ == group.size || !called_.insert(group.at(distance_)).second) return;
  unreached_.insert(group.at(distance_));
  (second_ ? *second_ : first_).call(group.at(distance_));
}

void Notice::try_again() noexcept {
  try {
    if (!unreached_.empty()) {
      second_.emplace(first_.loop(), std::vector(unreached_.begin(), unreached_.end()),
                      rpc(timers::kSilence));
    }
  } catch (const std::bad_alloc&) {
    // The ranks find out when they ask, or when this rank leaves.
  }
  config_.on_change();
}

void Notices::send(const RankMap& group, std::vector<int> ranks, const WireWriter& body) {
  notices_.emplace_back(loop(), group,
                        Notice::Config{std::move(ranks), body.bytes(), false, [this] { wake(); }});
}

void Notices::flush(EventLoop::Lock& lock) {
  wait(lock, Deadline::never(), [this] { return std::ranges::all_of(notices_, &Notice::is_sent); });
}

void Notices::advance() noexcept {
  notices_.remove_if([](const Notice& notice) { return notice.is_done(); });
}

std::vector<int> ranks_at_powers_of_two(Group group) {
  std::vector<int> ranks;
  for (int distance = 1; distance < group.size; distance *= 2) ranks.push_back(group.at(distance));
  return ranks;
}

}  // namespace gloo_rocm
