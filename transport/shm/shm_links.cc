#include "transport/shm/shm_links.h"

#include <sys/socket.h>

#include <algorithm>
#include <cstring>

namespace gloo_rocm {
namespace {

// No wake-up is lost: a rank that is about to sleep sets its flag, fences and looks for work, while
// its peer posts work, fences and looks at the flag. At least one sees the other's write.
void fence() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

// Takes ownership of a cache line now, so that a later store need not wait for the line.
void prefetch_for_write(const void* line) {
#if defined(__x86_64__)
  asm volatile("prefetchw (%0)" : : "r"(line));
#else
  __builtin_prefetch(line, /*for_writing=*/1);
#endif
}

Cell::Location location_in(const Cell& cell) {
  Cell::Location location{};
  std::memcpy(&location, cell.body.data(), sizeof location);
  return location;
}

bool take_flag(std::atomic<bool>& flag) {
  return flag.load(std::memory_order_relaxed) && flag.exchange(false, std::memory_order_relaxed);
}

}  // namespace

ShmLinks::ShmLinks(int rank, int group_size, std::shared_ptr<Segment> own)
    : rank_(rank), own_(std::move(own)), links_(group_size) {}

void ShmLinks::add(int peer, Descriptor socket, std::shared_ptr<Segment> theirs) {
  Link& link = *(links_[peer] = std::make_unique<Link>());
  link.peer = peer;
  link.out = &own_->queue_to(peer);
  link.in = &theirs->queue_to(rank_);
  link.socket = std::move(socket);
  link.segment = std::move(theirs);
  added_.push_back(&link);
}

bool ShmLinks::Link::is_behind() {
  if (known_consumed != posted) known_consumed = out->consumed.load(std::memory_order_acquire);
  return known_consumed != posted;
}

const Cell* ShmLinks::Link::next_cell() const {
  const Cell& cell = in->cell(taken);
  if (cell.sequence.load(std::memory_order_acquire) == static_cast<std::uint32_t>(taken + 1))
    return &cell;
  // Checked last, since what a peer sent before it closed can still be read.
  if (is_closed) throw LinkError(peer);
  return nullptr;
}

bool ShmLinks::has_free_cell(Link& link) {
  const auto is_full = [&link] { return link.posted - link.known_consumed == CellQueue::kCells; };
  if (!is_full() || !link.is_behind()) return true;
  if (link.is_closed) throw LinkError(link.peer);
  return !is_full();
}

bool ShmLinks::has_room_until(std::uint64_t end) {
  if (end - known_tail_ <= arena_bytes_) return true;
  known_tail_ = head_;
  for (Link* link : added_) {
    if (!link->is_behind()) continue;
    if (link->is_closed) throw LinkError(link->peer);
    known_tail_ = std::min(known_tail_, link->pinned[link->known_consumed % CellQueue::kCells]);
  }
  return end - known_tail_ <= arena_bytes_;
}

void ShmLinks::post(Link& link, const Label& label, std::size_t size, const Outgoing& message,
                    std::uint64_t position) {
  link.pinned[link.posted % CellQueue::kCells] = position;
  mark_for_wake_up(link, link.has_posted);
  Cell& cell = link.out->cell(link.posted++);
  if (size <= Cell::kInlineBytes) {
    std::copy_n(message.data + message.position, size, cell.body.data());
  } else {
    const Cell::Location location{offset_of(position), message.size};
    std::memcpy(cell.body.data(), &location, sizeof location);
  }
  cell.label = label;
  cell.size = static_cast<std::uint32_t>(size);
  cell.sequence.store(static_cast<std::uint32_t>(link.posted), std::memory_order_release);
  prefetch_for_write(&link.out->cell(link.posted));
}

Progress ShmLinks::send(std::span<const int> peers, const Label& label, Outgoing& message) {
  for (Progress progress = Progress::none;; progress = Progress::some) {
    for (const int peer : peers) {
      if (!has_free_cell(*links_[peer])) return progress;
    }
    const std::size_t size =
        std::min(message.size - message.position, Segment::max_fragment(arena_bytes_));
    std::uint64_t position = head_;
    if (size > Cell::kInlineBytes) {
      // A fragment is contiguous: if it would wrap around, it goes to the start of the arena.
      if (offset_of(position) + size > arena_bytes_) position += arena_bytes_ - offset_of(position);
      const std::uint64_t end = position + (size + kCacheLine - 1) / kCacheLine * kCacheLine;
      if (!has_room_until(end)) return progress;
      writer_.copy(own_->arena() + offset_of(position), message.data + message.position, size,
                   position < arena_bytes_);
      head_ = end;
    }
    for (const int peer : peers) post(*links_[peer], label, size, message, position);
    message.position += size;
    if (message.position == message.size) return Progress::done;
  }
}

Progress ShmLinks::receive(int peer, const Label& label, Incoming& message) {
  Link& link = *links_[peer];
  for (Progress progress = Progress::none;; progress = Progress::some) {
    const Cell* next = link.next_cell();
    if (next == nullptr) return progress;
    const Cell& cell = *next;
    if (cell.label != label) throw WrongLabel(peer, cell.label);

    const std::size_t arena_bytes = link.segment->arena_bytes();
    const std::size_t size =
        std::min(message.size - message.position, Segment::max_fragment(arena_bytes));
    const bool is_inline = size <= Cell::kInlineBytes;
    const std::uint64_t offset = is_inline ? 0 : location_in(cell).offset;
    if (cell.size != size || offset > arena_bytes - size)
      throw LinkError(peer, "sent a damaged message");
    const std::byte* fragment = is_inline ? cell.body.data() : link.segment->arena() + offset;

    if (message.may_borrow && size == message.size) {
      message.loan = fragment;
      return Progress::done;
    }
    std::copy_n(fragment, size, message.data + message.position);
    consume(link);
    message.position += size;
    if (message.position == message.size) return Progress::done;
  }
}

std::optional<Envelope> ShmLinks::peek(int peer) {
  const Cell* cell = links_[peer]->next_cell();
  if (cell == nullptr) return std::nullopt;
  return Envelope{cell->label,
                  cell->size <= Cell::kInlineBytes ? cell->size : location_in(*cell).message_size};
}

void ShmLinks::end_loan(int peer) {
  consume(*links_[peer]);
}

void ShmLinks::consume(Link& link) {
  link.in->consumed.store(++link.taken, std::memory_order_release);
  mark_for_wake_up(link, link.has_taken);
}

void ShmLinks::mark_for_wake_up(Link& link, bool& event) {
  if (!link.has_posted && !link.has_taken) to_wake_.push_back(&link);
  event = true;
}

void ShmLinks::wake_peers() {
  if (to_wake_.empty()) return;
  fence();
  for (Link* link : to_wake_) {
    const bool has_data = std::exchange(link->has_posted, false);
    const bool has_room = std::exchange(link->has_taken, false);
    if ((has_data && take_flag(link->out->reader_sleeps)) ||
        (has_room && take_flag(link->in->writer_sleeps))) {
      // If this fails, the peer is gone or has not yet read an earlier wake-up.
      ::send(link->socket.get(), "!", 1, MSG_NOSIGNAL);
    }
  }
  to_wake_.clear();
}

void ShmLinks::watch(Link& link, std::atomic<bool>& flag, std::vector<pollfd>& events) {
  flag.store(true, std::memory_order_relaxed);
  fence();
  // poll() takes no more entries than the process may have descriptors.
  if (std::exchange(link.is_watched, true)) return;
  watched_.emplace_back(&link, events.size());
  events.push_back({link.socket.get(), POLLIN, 0});
}

// The arena is shared, so any local peer with unread cells can delay a send to any other peer.
void ShmLinks::watch_send(std::span<const int> /*peers*/, std::vector<pollfd>& events) {
  for (Link* link : added_) {
    if (link->is_behind()) watch(*link, link->out->writer_sleeps, events);
  }
}

void ShmLinks::watch_receive(int peer, std::vector<pollfd>& events) {
  watch(*links_[peer], links_[peer]->in->reader_sleeps, events);
}

void ShmLinks::unwatch(std::span<const pollfd> events) {
  for (const auto& [link, index] : watched_) {
    link->is_watched = false;
    take_flag(link->in->reader_sleeps);
    take_flag(link->out->writer_sleeps);
    if (events[index].revents == 0) continue;
    std::array<char, 64> wake_ups{};
    const ssize_t result = ::recv(link->socket.get(), wake_ups.data(), wake_ups.size(), 0);
    if (result == 0 || (result < 0 && !is_transient(errno))) link->is_closed = true;
  }
  watched_.clear();
}

std::vector<int> ShmLinks::awaited_readers(std::span<const int> /*peers*/) {
  std::vector<int> ranks;
  for (Link* link : added_) {
    if (link->is_behind()) ranks.push_back(link->peer);
  }
  return ranks;
}

}  // namespace gloo_rocm
