#include "compat/session.h"

#include <utility>

#include "compat/buffers.h"
#include "compat/collectives.h"
#include "compat/device.h"

namespace gloo::compat {

Session::Session(const gloo_rocm::Options& options, std::shared_ptr<transport::Device> device,
                 Meeting meeting, bool is_deferred)
    : transport::Context(*options.rank, *options.size), device_(std::move(device)), pairs_(size) {
  for (int peer = 0; peer < size; ++peer) {
    if (peer != rank) pairs_[peer] = pair_with(*this, peer);
  }
  start_.emplace(options, std::move(meeting), is_deferred);
  if (!is_deferred) await_group();
}

void Session::await_group() {
  if (has_started_) return;
  const std::lock_guard lock(start_mutex_);
  if (start_) {
    try {
      group_ = start_->finish();
      sequencer_.open(*group_);
      exchange_->open(*group_);
      has_started_ = true;
    } catch (const IoException&) {
      why_no_group_ = std::current_exception();
    }
    start_.reset();
  }
  if (has_started_) return;
  why_no_group_ ? std::rethrow_exception(why_no_group_) : throw IoException(kIsClosed);
}

std::unique_ptr<transport::Pair>& Session::getPair(int peer) {
  GLOO_ENFORCE(peer >= 0 && peer < size, "There is no rank ", peer, " in a group of ", size, ".");
  return pairs_[peer];
}

std::unique_ptr<transport::UnboundBuffer> Session::createUnboundBuffer(void* ptr,
                                                                       std::size_t bytes) {
  return make_unbound_buffer(shared_from_this(), ptr, bytes);
}

void Session::run(const Request& collective) {
  try {
    check(collective, rank, size);
  } catch (const EnforceNotMet&) {
    sequencer_.count_refusal(collective);
    throw;
  }
  await_group();
  sequencer_.run(collective);
}

Exchange& Session::connected_exchange() {
  await_group();
  return *exchange_;
}

std::chrono::milliseconds Session::patience() const {
  return getTimeout() == kNoTimeout ? std::chrono::seconds(30) : getTimeout();
}

void Session::close() {
  const std::lock_guard lock(start_mutex_);
  start_.reset();
  sequencer_.close();
  exchange_->close(patience());
  group_.reset();
}

std::shared_ptr<transport::Context> connect(int rank, int size, std::chrono::milliseconds timeout,
                                            const std::shared_ptr<transport::Device>& device,
                                            Meeting meeting) {
  const auto* own = dynamic_cast<const Device*>(device.get());
  GLOO_ENFORCE(own != nullptr, "The device is null, or is not from CreateDevice.");
  gloo_rocm::Options options = own->options();
  options.rank = rank;
  options.size = size;
  options.timeout = unlimited_if_zero(timeout);
  const bool is_deferred = own->is_lazy() && meeting.may_be_deferred;
  auto session = std::make_shared<Session>(options, device, std::move(meeting), is_deferred);
  session->setTimeout(timeout);
  return session;
}

std::shared_ptr<transport::Context> connect_alone() {
  return std::make_shared<Session>(gloo_rocm::Options{.rank = 0, .size = 1}, nullptr, Meeting{},
                                   /*is_deferred=*/false);
}

}  // namespace gloo::compat
