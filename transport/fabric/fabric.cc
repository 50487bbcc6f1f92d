#include "transport/fabric/fabric.h"

#include <algorithm>

#include "support/text.h"

namespace gloo_rocm {

void Fabric::place(Placement placement) {
  const std::lock_guard lock(mutex_);
  placement_ = placement;
  order();
}

void Fabric::prefer_gpu(const std::filesystem::path& pci_path) {
  const std::lock_guard lock(mutex_);
  if (!gpu_.empty()) return;
  gpu_ = pci_path;
  order();
}

// The host's ranks are taken to lie along the bus as its cards do. So ranks that must share a card
// are neighbours, as their GPUs are.
void Fabric::order() {
  ordered_ =
      order_cards(cards_, gpu_, placement_.local_rank * count_cards() / placement_.local_size);
}

// Rails have threads of their own, and so have ranks that share a process. Each gets its own
// endpoint, so that none waits for another's lock.
std::pair<Card, int> Fabric::choose(int rail, const Endpoint& local,
                                    const std::string& network) const {
  const std::lock_guard lock(mutex_);
  constexpr int kNumbersPerRank = 256;
  const int number = placement_.rank_in_process * kNumbersPerRank + rail;
  if (!cards_.front().is_rdma) {
    // The provider `tcp` listens only where the rank itself does.
    const auto card = std::ranges::find_if(cards_, [&](const Card& each) {
      return local.ip() == each.address || local.ip() == "::ffff:" + each.address;
    });
    if (card == cards_.end()) throw Error(concat("libfabric has no card at ", local.ip()));
    return {*card, number};
  }
  const Card& own = ordered_[rail % placement_.cards_per_rank];
  const auto reachable = std::ranges::find(ordered_, network, &Card::network);
  return {own.network == network || reachable == ordered_.end() ? own : *reachable, number};
}

void Fabric::note_failure(const std::string& ip, const std::string& reason) {
  const std::lock_guard lock(mutex_);
  failures_.emplace(ip, reason);
}

std::optional<std::string> Fabric::failure_with(const std::string& ip) const {
  const std::lock_guard lock(mutex_);
  const auto found = failures_.find(ip);
  return found == failures_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace gloo_rocm
