#include "compat/incoming_writes.h"

#include "compat/transfers.h"
#include "gloo/common/logging.h"
#include "support/deadline.h"

namespace gloo::compat {

void IncomingWrites::add_buffer(int slot, std::span<std::byte> memory) {
  {
    const Lock lock(mutex_);
    const bool is_new = buffers_.try_emplace(slot, Buffer{memory}).second;
    GLOO_ENFORCE(is_new, "Rank ", peer_, " and slot ", slot, " have a receive buffer already.");
  }
  advance();
}

// A payload that is cancelled would be taken for the next place, so it is received in full.
void IncomingWrites::remove_buffer(int slot, std::chrono::milliseconds timeout) noexcept try {
  const Lock lock(mutex_);
  buffers_.erase(slot);
  if (stage_ == Stage::place && buffers_.empty() && receive_.cancel()) {
    stage_ = Stage::nothing;
    receive_ = {};
  }
  if (stage_ != Stage::payload || place_.slot != slot) return;
  stage_ = Stage::nothing;
  if (receive_.wait_for(timeout)) return;
  communicators_->fail("a buffer was destroyed during a write that did not end");
  receive_.wait();
} catch (const std::exception&) {
  return;  // The receive has ended, and its callback takes the error.
}

void IncomingWrites::advance() noexcept {
  Lock lock(mutex_);
  try {
    bool has_started = false;
    while (!error_ && receive_.is_done() && start_next_receive()) has_started = true;
    has_changed_.notify_all();
    if (!has_started) return;
    const gloo_rocm::Work started = receive_;
    lock.unlock();  // The callback runs at once if the receive has ended.
    return started.on_done([self = shared_from_this()](const auto& /*error*/) { self->advance(); });
  } catch (const std::exception& error) {
    if (!lock) lock.lock();
    error_ = communicators_->explain(error);
  }
  has_changed_.notify_all();
}

bool IncomingWrites::start_next_receive() {
  receive_.wait();
  if (stage_ == Stage::payload) ++buffers_.at(place_.slot).arrivals;
  if (stage_ != Stage::place) {
    stage_ = Stage::nothing;
    if (!buffers_.empty())
      receive({reinterpret_cast<std::byte*>(&place_), sizeof place_}, Stage::place);
    return !buffers_.empty();
  }
  const auto buffer = buffers_.find(place_.slot);
  if (buffer == buffers_.end()) return false;
  const std::span<std::byte> memory = buffer->second.memory;
  if (place_.offset > memory.size() || place_.bytes > memory.size() - place_.offset) {
    throw IoException(MakeString("rank ", peer_, " wrote ", place_.bytes, " bytes at offset ",
                                 place_.offset, " in slot ", place_.slot,
                                 ", but that receive buffer has ", memory.size()));
  }
  receive(memory.subspan(place_.offset, place_.bytes), Stage::payload);
  return true;
}

void IncomingWrites::receive(const gloo_rocm::Buffer& data, Stage stage) {
  receive_ = communicators_->use(
      [&](Communicators& both) { return both.main.async().recv(data, peer_, 0, kMessageOptions); });
  stage_ = stage;
}

void IncomingWrites::wait(int slot, std::chrono::milliseconds timeout) {
  const gloo_rocm::Deadline deadline = gloo_rocm::Deadline::after(timeout);
  for (;;) {
    advance();
    Lock lock(mutex_);
    if (std::size_t& arrivals = buffers_.at(slot).arrivals; arrivals > 0) return void(--arrivals);
    if (error_) throw IoException(*error_);
    const gloo_rocm::Work pending = receive_;
    const bool lacks_buffer =
        stage_ == Stage::place && pending.is_done() && !buffers_.contains(place_.slot);
    if (deadline.has_passed()) {
      const IoException error = communicators_->time_out(
          timeout, "recv operation",
          MakeString("no write came from rank ", peer_,
                     lacks_buffer ? MakeString(" past one to slot ", place_.slot,
                                               ", which has no receive buffer")
                                  : ""));
      communicators_->release_buffer(pending, kUnlimited);
      throw IoException(error);
    }
    if (lacks_buffer) {
      communicators_->check();
      has_changed_.wait_for(lock, deadline.longest_sleep());
      continue;
    }
    lock.unlock();
    try {
      pending.wait_for(std::chrono::ceil<std::chrono::milliseconds>(deadline.longest_sleep()));
    } catch (const gloo_rocm::Error&) {
      continue;  // advance() takes the error.
    }
  }
}

}  // namespace gloo::compat
