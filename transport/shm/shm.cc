// Sets up links through shared memory: two ranks swap the descriptors of their segments over a Unix
// socket.
#include <algorithm>
#include <bit>
#include <map>
#include <string>
#include <utility>

#include "support/socket.h"
#include "transport/shm/shm_links.h"

namespace gloo_rocm {
namespace {

// After TooManyInFlight the send is retried on a timer, since no event says when it can succeed.
constexpr std::chrono::milliseconds kPauseBetweenSends{5};

// A rank's exclusive links divide a fixed amount of memory, so that it does not grow with the host.
std::size_t arena_bytes_for(const LinkRequest& request) {
  constexpr std::size_t kAllExclusiveArenas = 4 << 20;
  const std::size_t part = kAllExclusiveArenas / std::max(request.exclusive_links, 1);
  return std::bit_floor(std::clamp(part, Segment::kLeastArenaBytes, Segment::kArenaBytes));
}

// The segment that this rank writes, for all links that share it.
struct OwnSegment {
  Descriptor memory;
  std::shared_ptr<Segment> segment;
  ShmLinks* links = nullptr;  // Only attach() uses it.
};

class PendingShmLink final : public PendingLink {
 public:
  PendingShmLink(LinkRequest request, std::shared_ptr<OwnSegment> own, int rank, int group_size)
      : request_(std::move(request)), own_(std::move(own)), rank_(rank), size_(group_size) {}

  bool advance() override {
    if (!has_sent_) send_own_segment();
    // Receiving the peer's descriptor makes room for a send that the kernel has refused.
    if (!receive_up_to(request_.socket.get(), received_, 1, &their_memory_) || !has_sent_)
      return false;
    theirs_ = std::make_shared<Segment>(std::exchange(their_memory_, {}), size_);
    if (request_.exclusive_links > 0) own_->memory = {};
    return true;
  }

  Deadline watch(std::vector<pollfd>& events) const override {
    if (received_.empty()) events.push_back({request_.socket.get(), POLLIN, 0});
    return has_sent_ ? Deadline::never() : next_send_;
  }

  Links& attach(LinkList& list) override {
    if (own_->links == nullptr) {
      list.push_back(std::make_unique<ShmLinks>(rank_, size_, own_->segment));
      own_->links = static_cast<ShmLinks*>(list.back().get());
    }
    own_->links->add(request_.peer, std::move(request_.socket), std::move(theirs_));
    return *own_->links;
  }

  std::string_view describe() const override { return "through shared memory"; }

 private:
  // Linux limits the descriptors in flight per user. When many ranks link at once, some ranks must
  // wait until others have received their descriptors.
  void send_own_segment() try {
    if (!own_->segment) {
      own_->memory = Segment::create(size_, arena_bytes_for(request_));
      own_->segment = std::make_shared<Segment>(own_->memory, size_);
    }
    send_all(request_.socket.get(), "!", Deadline::passed(), own_->memory.get());
    has_sent_ = true;
  } catch (const TooManyInFlight&) {
    if (request_.deadline.has_passed()) throw;
    next_send_ = Deadline::after(kPauseBetweenSends);
  }

  LinkRequest request_;
  std::shared_ptr<OwnSegment> own_;
  int rank_;
  int size_;
  bool has_sent_ = false;
  Deadline next_send_ = Deadline::passed();
  std::string received_;  // The one byte that carries the peer's descriptor.
  Descriptor their_memory_;
  std::shared_ptr<Segment> theirs_;
};

}  // namespace

LinkProvider make_shm_provider(int rank, int group_size) {
  std::map<int, std::shared_ptr<OwnSegment>> by_traffic;
  return [rank, group_size, by_traffic](LinkRequest request) mutable {
    auto own = std::make_shared<OwnSegment>();
    if (request.exclusive_links == 0)
      own = by_traffic.try_emplace(request.traffic, own).first->second;
    return std::make_unique<PendingShmLink>(std::move(request), std::move(own), rank, group_size);
  };
}

}  // namespace gloo_rocm
