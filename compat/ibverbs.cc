// The device behind Gloo's ibverbs transport.
#include <algorithm>

#include "compat/device.h"
#include "gloo/common/logging.h"
#include "gloo_rocm/error.h"
#include "support/parse.h"

namespace gloo::compat {
namespace {

using gloo_rocm::tools::NetworkCard;

std::vector<NetworkCard> usable_cards() try {
  return gloo_rocm::tools::fabric_info().cards;
} catch (const gloo_rocm::Error& error) {
  throw EnforceNotMet(__FILE__, __LINE__, "libfabric can be used", error.what());
}

}  // namespace

std::vector<std::string> rdma_card_names() {
  std::vector<std::string> names;
  for (const NetworkCard& card : usable_cards()) {
    if (card.is_rdma) names.push_back(card.name);
  }
  std::ranges::sort(names);
  return names;
}

// On a host without RDMA, the name of an interface selects libfabric's provider `tcp`.
std::shared_ptr<transport::Device> make_rdma_device(const std::string& card) {
  const std::string name = gloo_rocm::to_lower(gloo_rocm::trim(card));
  const std::vector<NetworkCard> cards = usable_cards();
  const auto found = std::ranges::find_if(cards, [&](const NetworkCard& each) {
    if (each.is_rdma != cards.front().is_rdma) return false;
    return name.empty() ? each.is_rdma : gloo_rocm::to_lower(each.name) == name;
  });
  if (found != cards.end()) return std::make_shared<Device>(*found, !name.empty());
  const std::string known = gloo_rocm::join(rdma_card_names(), ", ");
  throw EnforceNotMet(__FILE__, __LINE__, "this host has the RDMA card",
                      MakeString("Unable to find ", name.empty() ? "any card" : card,
                                 ". It has: ", known.empty() ? "none" : known, "."));
}

}  // namespace gloo::compat
