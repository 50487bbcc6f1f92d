#include "python/backend/group_name.h"

#include <algorithm>
#include <span>
#include <utility>

#include "support/text.h"

namespace gloo_rocm::pytorch {

GroupName::GroupName(const c10d::Backend& backend, std::string suffix,
                     std::vector<std::uint64_t> global_ranks)
    : suffix_(std::move(suffix)), global_ranks_(std::move(global_ranks)), backend_(&backend) {}

GroupName::Text GroupName::text() const {
  const std::lock_guard lock(mutex_);
  if (backend_ == nullptr) return last_text_;
  return {backend_->getGroupUid() + suffix_, backend_->getGroupDesc()};
}

std::string GroupName::location() const {
  constexpr std::size_t kShown = 16;
  if (global_ranks_.empty()) return "";
  const auto [name, description] = text();
  const bool is_described = !description.empty() && description != "undefined";
  const auto shown = std::span(global_ranks_).first(std::min(global_ranks_.size(), kShown));
  return concat(name.empty() ? " in the group" : " in group " + name,
                is_described ? concat(" (", description, ")") : "", " of global ranks ",
                join(shown, ", ", [](std::uint64_t rank) { return concat(rank); }),
                global_ranks_.size() > kShown ? ", ..." : "");
}

void GroupName::detach() {
  Text last = text();
  const std::lock_guard lock(mutex_);
  last_text_ = std::move(last);
  backend_ = nullptr;
}

}  // namespace gloo_rocm::pytorch
