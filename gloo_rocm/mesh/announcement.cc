#include "gloo_rocm/mesh/announcement.h"

#include <algorithm>
#include <utility>

namespace gloo_rocm {
namespace {

// How long a notice may take to reach one rank, and all.
constexpr std::chrono::milliseconds kNoticeTimeout{250};
constexpr std::chrono::seconds kAnnouncementTimeout{2};

constexpr std::size_t kNoticesAtOnce = 16;

}  // namespace

Announcement::Announcement(ServiceThread& thread, Directory directory, std::vector<int> ranks,
                           WireWriter body, std::function<void()> when_over)
    : Errand(thread),
      directory_(std::move(directory)),
      ranks_(std::move(ranks)),
      body_(std::move(body)),
      when_over_(std::move(when_over)),
      deadline_(Deadline::after(kAnnouncementTimeout)) {}

void Announcement::advance() noexcept {
  notices_.remove_if(has_ended);
  while (notices_.size() < kNoticesAtOnce && told_ < ranks_.size() && !deadline_.has_passed() &&
         send_next()) {
    ++told_;
  }
  if (notices_.empty()) std::exchange(when_over_, {})();
}

// False if it lacks a descriptor, and another notice is about to free one.
bool Announcement::send_next() try {
  const int peer = ranks_[told_];
  notices_.push_back(
      {Visit(directory_.routes_to(peer), directory_.greeting(Purpose::notice, peer, body_)),
       deadline_.at_most(kNoticeTimeout)});
  if (has_ended(notices_.back())) notices_.pop_back();
  return true;
} catch (const std::exception&) {
  return notices_.empty();
}

bool Announcement::has_ended(Notice& notice) try {
  return notice.visit.pursue(Deadline::passed()) || notice.deadline.has_passed();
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
