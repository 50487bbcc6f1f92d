#include "control/rpc.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace gloo_rocm {

std::size_t Rpc::window_beside_calls() {
  return std::clamp<std::size_t>(descriptor_limit() / 64, 1, 64);
}

Rpc::Reply Rpc::Reply::of(int rank, Connector& connector) try {
  return {rank, RpcOutcome::answered, connector.take_reply()};
} catch (const ConnectionError&) {
  const bool is_refused = connector.was_refused() || connector.was_turned_away();
  return {.rank = rank,
          .outcome = is_refused ? RpcOutcome::refused : RpcOutcome::silent,
          .has_silent_route = connector.has_silent_route()};
}

void Rpc::advance() noexcept {
  if (is_done_) return;
  try {
    if (collect_replies() && !config_.deadline.has_passed()) {
      start_calls();
      if (!calls_.empty()) return;
    }
  } catch (const std::exception&) {
    error_ = std::current_exception();
  }
  is_done_ = true;
  calls_.clear();
  if (config_.on_done) std::exchange(config_.on_done, {})();
}

// False if the RPC is to end early.
bool Rpc::collect_replies() {
  for (auto call = calls_.begin(); call != calls_.end();) {
    auto& [rank, connector] = *call;
    if (connector.is_done() && config_.on_reply) {
      if (Reply reply = Reply::of(rank, connector); !config_.on_reply(reply)) return false;
    }
    call = connector.is_done() ? calls_.erase(call) : std::next(call);
  }
  return true;
}

void Rpc::start_calls() try {
  for (; !waiting_.empty() && calls_.size() < config_.window; waiting_.pop_front()) {
    const int rank = waiting_.front();
    calls_.emplace_back(std::piecewise_construct, std::tuple(rank),
                        std::forward_as_tuple(loop(), config_.target(rank), [this] { wake(); }));
  }
} catch (const Error&) {
  if (calls_.empty()) throw;  // Otherwise a call that ends will free a descriptor.
}

Deadline Rpc::watch(std::vector<pollfd>& /*events*/) const {
  return is_done_ ? Deadline::never() : config_.deadline;
}

}  // namespace gloo_rocm
