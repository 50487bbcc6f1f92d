#include "python/backend/region.h"

#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <map>

namespace gloo_rocm::pytorch {
namespace {

// How many times each stride can be taken, from the largest stride down.
using Steps = std::map<std::intptr_t, std::intptr_t, std::greater<>>;

// Whether the steps from `next` on, which add up to `reach` at most, can end within [low, high].
bool can_reach(Steps::const_iterator next, std::intptr_t reach, std::intptr_t low,
               std::intptr_t high) {
  if (high < 0 || low > reach) return false;
  if (low <= 0) return true;
  const auto [stride, most] = *next;
  const std::intptr_t rest = reach - stride * most;
  for (std::intptr_t taken = std::min(most, high / stride);
       taken >= 0 && taken * stride + rest >= low; --taken) {
    if (can_reach(std::next(next), rest, low - taken * stride, high - taken * stride)) return true;
  }
  return false;
}

}  // namespace

Region::Region(const at::Tensor& tensor)
    : start_(std::bit_cast<std::intptr_t>(tensor.const_data_ptr())),
      sizes_(tensor.sizes()),
      strides_(tensor.strides()),
      options_(tensor.options()),
      is_conj_(tensor.is_conj()),
      is_neg_(tensor.is_neg()) {
  for (std::size_t dim = 0; dim < sizes_.size(); ++dim)
    last_offset_ += (sizes_[dim] - 1) * strides_[dim] * item_bytes();
}

// Going forward from this region's first element and back from the other's last, the two meet if
// the steps of both can add up to the distance between those elements.
bool Region::overlaps(const Region& other) const {
  if (end() <= other.start_ || other.end() <= start_) return false;
  Steps steps;
  for (const Region* region : {this, &other}) {
    for (std::size_t dim = 0; dim < region->sizes_.size(); ++dim)
      steps[region->strides_[dim] * region->item_bytes()] += region->sizes_[dim] - 1;
  }
  const std::intptr_t distance = other.start_ + other.last_offset_ - start_;
  return can_reach(steps.begin(), last_offset_ + other.last_offset_, distance - item_bytes() + 1,
                   distance + other.item_bytes() - 1);
}

bool Region::may_overlap_itself() const {
  std::multimap<std::int64_t, std::int64_t> sizes_by_stride;
  for (std::size_t dim = 0; dim < sizes_.size(); ++dim) {
    if (sizes_[dim] > 1) sizes_by_stride.emplace(strides_[dim], sizes_[dim]);
  }
  std::int64_t reach = 0;
  for (const auto& [stride, size] : sizes_by_stride) {
    if (stride <= reach) return true;
    reach += stride * (size - 1);
  }
  return false;
}

at::Tensor Region::view() const {
  at::Tensor tensor = at::for_blob(std::bit_cast<void*>(start_), sizes_)
                          .strides(strides_)
                          .options(options_)
                          .target_device(options_.device())
                          .make_tensor();
  tensor._set_conj(is_conj_);
  tensor._set_neg(is_neg_);
  return tensor;
}

}  // namespace gloo_rocm::pytorch
