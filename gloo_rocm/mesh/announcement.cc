#include "gloo_rocm/mesh/announcement.h"

#include <algorithm>
#include <utility>

namespace gloo_rocm {
namespace {

// How long a notice may take to reach one rank, and all.
constexpr std::chrono::milliseconds kNoticeTimeout{250};
constexpr std::chrono::seconds kAnnouncementTimeout{2};

constexpr std::size_t kNoticesAtOnce = 8;

}  // namespace

Announcement::Announcement(ServiceThread& thread, const Directory& directory,
                           const Failure& failure, std::function<void()> when_over)
    : Errand(thread),
      directory_(directory),
      when_over_(std::move(when_over)),
      deadline_(Deadline::after(kAnnouncementTimeout)) {
  failure.write(body_);
}

void Announcement::advance() noexcept {
  notices_.remove_if(is_over);
  while (notices_.size() < kNoticesAtOnce && distance_ < directory_.group().size &&
         !deadline_.has_passed() && send_next()) {
    ++distance_;
  }
  if (notices_.empty()) std::exchange(when_over_, {})();
}

// False if it lacks a descriptor, and another notice is about to free one.
bool Announcement::send_next() try {
  const int peer = directory_.group().at(distance_);
  const std::vector<Endpoint> routes = routes_to(directory_.member(peer), directory_.self());
  notices_.push_back({Visit(routes, directory_.greeting(Purpose::notice, peer, body_)),
                      deadline_.at_most(kNoticeTimeout)});
  if (is_over(notices_.back())) notices_.pop_back();
  return true;
} catch (const std::exception&) {
  return notices_.empty();
}

bool Announcement::is_over(Notice& notice) try {
  return notice.visit.pursue(Deadline::now()) || notice.deadline.has_passed();
} catch (const std::exception&) {
  return true;  // That rank is gone, or will find out when this one leaves.
}

Deadline Announcement::watch(std::vector<pollfd>& events) const {
  Deadline due = Deadline::never();
  for (const Notice& notice : notices_)
    due = std::min({due, notice.visit.watch(events), notice.deadline});
  return due;
}

}  // namespace gloo_rocm
