// The transport over libfabric: one rank's cards in one job, and the set-up of links over them.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "support/endpoint.h"
#include "transport/fabric/cards.h"
#include "transport/provider.h"

namespace gloo_rocm {

/// Thread-safe.
class Fabric {
 public:
  /// The job's ranks on this rank's host.
  struct Placement {
    int local_rank = 0;
    int local_size = 1;
    int cards_per_rank = 1;
    int rank_in_process = 0;
  };

  /// `cards` must not be empty, and must have one provider.
  explicit Fabric(std::vector<Card> cards) : cards_(std::move(cards)), ordered_(cards_) {}

  /// The addresses of the provider `tcp` count as one.
  int count_cards() const { return cards_.front().is_rdma ? static_cast<int>(cards_.size()) : 1; }

  void place(Placement placement);

  /// From now on, new links prefer the cards that are nearest to the first GPU that is given.
  void prefer_gpu(const std::filesystem::path& pci_path);

  /// The card for a link whose socket is at `local`, and the number of the endpoint on it. If the
  /// peer has chosen already, a card on its `network` is preferred. Throws Error.
  std::pair<Card, int> choose(int rail, const Endpoint& local, const std::string& network) const;

  /// An exchange with the host at `ip` has failed, so later links need not wait for the same.
  void note_failure(const std::string& ip, const std::string& reason);
  std::optional<std::string> failure_with(const std::string& ip) const;

 private:
  void order();

  const std::vector<Card> cards_;
  mutable std::mutex mutex_;
  Placement placement_;
  std::filesystem::path gpu_;
  std::vector<Card> ordered_;
  std::map<std::string, std::string> failures_;
};

/// Unless it `is_required`, only RDMA cards will do. Throws InvalidArgument as select_cards() does,
/// and Error with the reason if there is no card.
std::shared_ptr<Fabric> open_fabric(bool is_required, std::string_view cards_setting,
                                    std::string_view cards);

/// A link whose first exchange fails is left to `fallback`, or is an error if that is empty.
LinkProvider make_fabric_provider(std::shared_ptr<Fabric> fabric, int rank, int group_size,
                                  LinkProvider fallback);

}  // namespace gloo_rocm
