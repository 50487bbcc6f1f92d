#include "gloo_rocm/fault/death_reports.h"

#include <algorithm>
#include <utility>

#include "gloo_rocm/fault/timers.h"

namespace gloo_rocm {

void DeathReports::learn(int rank) {
  if (dead_.insert(rank).second) owner_.on_news_of_death(rank);
}

void DeathReports::on_found(int rank, Time now) {
  if (dead_.contains(rank)) return;
  found_.insert(rank);
  reports_ = 0;
  next_report_ = now;
  learn(rank);
}

void DeathReports::on_notice(const std::vector<int>& dead, bool is_broadcast) {
  for (const int rank : dead) {
    if (is_broadcast) {
      broadcast_.insert(rank);
      found_.erase(rank);
      collected_.erase(rank);
    } else if (!broadcast_.contains(rank)) {
      collected_.insert(rank);
    }
    learn(rank);
  }
}

// All finders try the ranks 0, 1, 3, 6, 10 and so on, which soon leave a host and have no stride.
void DeathReports::advance(Time now) {
  while (!found_.empty() && next_report_ <= now) {
    const int collector = std::min(reports_ * (reports_ + 1) / 2, job_.rank);
    ++reports_;
    if (collector == job_.rank) {
      collected_.merge(std::exchange(found_, {}));
    } else if (!dead_.contains(collector)) {
      next_report_ = now + timers::kBetweenReports;
      owner_.tell({collector}, {found_.begin(), found_.end()}, /*is_broadcast=*/false);
    }
  }
  if (collected_.empty() || now < next_broadcast_) return;
  next_broadcast_ = now + timers::kBetweenBroadcasts;
  const std::vector<int> news(collected_.begin(), collected_.end());
  on_notice(news, /*is_broadcast=*/true);
  std::vector<int> living = job_.others();
  std::erase_if(living, [this](int rank) { return dead_.contains(rank); });
  owner_.tell(living, news, /*is_broadcast=*/true);
}

DeathReports::Time DeathReports::next_timer() const {
  return std::min(found_.empty() ? Time::max() : next_report_,
                  collected_.empty() ? Time::max() : next_broadcast_);
}

}  // namespace gloo_rocm
