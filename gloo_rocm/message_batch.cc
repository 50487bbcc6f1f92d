// Deals the messages of a batch out to the lanes of one kernel.
//
// Sends and receives have separate lanes, so no send waits behind a receive. Where several peers
// share a lane, both ends of a message put it in the same place of one order. So the first
// unfinished message in that order is running on both ends, if the ranks' batches correspond. If
// they do not, the host buffers a send that would wait for ever, as it does for any other.

#include "gloo_rocm/message_batch.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "gloo_rocm/sized_options.h"
#include "gloo_rocm/submit.h"

namespace gloo_rocm {
namespace {

class Batch {
 public:
  // Throws InvalidArgument, DeviceError or a communicator's error, and queues nothing.
  Batch(std::span<const BatchedMessage> messages, const CallOptions& options) {
    members_.reserve(messages.size());
    for (const BatchedMessage& message : messages) add(message, options);
    std::ranges::sort(members_, {},
                      [](const Member& each) { return std::tie(each.place, each.index); });
  }

  // The records that have been posted would wait for ever, so an error fails all communicators.
  void launch() try {
    const unsigned each_way = lanes_each_way();
    BatchArguments batch{.first = {}, .lanes = 0, .channels = channels_};
    std::vector<std::pair<unsigned, LaneEntry*>> entries;
    unsigned first_lane = 0;
    unsigned directions = 0;
    for (const Member* last = nullptr; const Member& member : members_) {
      if (last != nullptr && last->call.is_send != member.call.is_send) {
        first_lane = batch.lanes;
        directions = 0;
      }
      if (last == nullptr || last->place != member.place) ++directions;
      const unsigned lane = first_lane + (directions - 1) % each_way;
      batch.lanes = std::max(batch.lanes, lane + 1);
      entries.emplace_back(lane, &add_to_batch(*member.impl, member.call, stream_, lane));
      last = &member;
    }
    for (auto each = entries.rbegin(); each != entries.rend(); ++each) {
      const auto [lane, entry] = *each;
      entry->next = batch.first[lane];
      batch.first[lane].for_first = entry;
      if (entry->message.channels > 1) batch.first[lane].for_others = entry;
    }
    impls_.front()->engine().queue().launch(batch, stream_);
  } catch (const std::exception&) {
    for (detail::CommunicatorImpl* impl : impls_)
      impl->engine().queue().inbox().post(std::current_exception());
    for (detail::CommunicatorImpl* impl : impls_) await_failure(*impl);
    await_enqueued(*impls_.front(), 0);
    throw;
  }

 private:
  // An engine takes an error from its inbox only when it runs, and check() does not make it run.
  static void await_failure(detail::CommunicatorImpl& impl) try {
    await_enqueued(impl, 0);
  } catch (const Error&) {
    // The communicator keeps the error for its next call.
  }

  struct Member {
    // Whether it is a receive, the distance from sender to receiver, the sender, the communicator.
    std::tuple<bool, int, int, std::ptrdiff_t> place;
    std::size_t index;  // In the caller's list.
    detail::CommunicatorImpl* impl;
    P2pCall call{};
  };

  void add(const BatchedMessage& message, const CallOptions& options) {
    if (message.comm == nullptr) throw InvalidArgument("enqueue_batch: a communicator is null");
    detail::CommunicatorImpl& impl = detail::Access::impl_of(*message.comm);
    const std::ptrdiff_t number = std::ranges::find(impls_, &impl) - impls_.begin();
    if (number == std::ssize(impls_)) {
      message.comm->check();
      impls_.push_back(&impl);
    }
    Member& member = members_.emplace_back(Member{{}, members_.size(), &impl});
    member.call.is_send = message.is_send;
    member.call.is_stream_ordered = true;
    check_message(impl, member.call, message.data, message.peer, /*tag=*/0, options);
    void* stream = stream_for_message(impl, member.call, message.data, options);
    if (members_.size() == 1) stream_ = stream;
    if (stream != stream_)
      throw InvalidArgument("enqueue_batch: the messages name different streams");
    if (impl.engine().queue().gpu() != impls_.front()->engine().queue().gpu())
      throw InvalidArgument("enqueue_batch: the communicators use different GPUs");

    const auto [rank, size] = impl.group();
    const int sender = message.is_send ? rank : message.peer;
    const int receiver = message.is_send ? message.peer : rank;
    member.place = {!message.is_send, (receiver - sender + size) % size, sender, number};
    channels_ = std::max(channels_, channels_for_message(member.call.extent.bytes));
  }

  // All blocks must be on the GPU at once, where a rank has room for two collectives.
  unsigned lanes_each_way() const {
    unsigned lanes = BatchArguments::kMostLanes / 2;
    for (const detail::CommunicatorImpl* impl : impls_) {
      const Neighbourhood* near = impl->engine().queue().neighbourhood();
      lanes = std::clamp(near == nullptr ? 1 : near->channels / channels_, 1U, lanes);
    }
    return lanes;
  }

  std::vector<Member> members_;
  std::vector<detail::CommunicatorImpl*> impls_;
  void* stream_ = nullptr;
  std::uint32_t channels_ = 1;
};

}  // namespace

void enqueue_batch(std::span<const BatchedMessage> messages, const CallOptions& options) try {
  if (!messages.empty()) Batch(messages, load_options(options, "CallOptions")).launch();
} catch (const std::bad_alloc&) {
  rethrow_as_error();
}

}  // namespace gloo_rocm
