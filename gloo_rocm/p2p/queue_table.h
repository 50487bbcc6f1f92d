// A hash table of queues, one for each tag and peer. Its links lie in the entries, so an entry
// needs no allocation, and finding a queue touches little but the queue's first entry.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

namespace gloo_rocm {

struct QueueKey {
  std::uint64_t tag = 0;
  int peer = 0;
  bool is_stream_ordered = false;  ///< As in P2pCall.

  bool operator==(const QueueKey&) const = default;

  /// The key of a receive or of a message.
  template <class Entry>
  static QueueKey of(const Entry& entry) {
    return {entry.tag, entry.peer, entry.is_stream_ordered};
  }

  /// Its low bits are good. Successive tags get successive values, which share cache lines.
  std::size_t hash() const {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    std::uint64_t mixed = (tag >> 8) * kGoldenRatio;
    mixed = ((mixed ^ mixed >> 32) + static_cast<std::uint64_t>(peer)) * kGoldenRatio;
    return (mixed >> 32) + (tag & 0xff);
  }
};

/// An entry has the fields of a QueueKey, a `number`, and three pointers to entries: `earlier` and
/// `later` form a ring for each queue, and `next_queue` chains the first entries of a bucket.
template <class Entry>
class QueueTable {
 public:
  std::size_t size() const { return size_; }

  /// The number of entries, for each peer that has ever had one.
  const std::map<int, std::size_t>& sizes_by_peer() const { return sizes_by_peer_; }

  /// Both are null if the queue is empty.
  Entry* first_of(const QueueKey& key) const { return size_ == 0 ? nullptr : link_to(*this, key); }
  Entry* last_of(const QueueKey& key) const {
    const Entry* first = first_of(key);
    return first == nullptr ? nullptr : first->earlier;
  }

  /// The entry's number must be higher, or else lower, than all numbers in its queue.
  void insert(Entry& entry) {
    if (queues_ == buckets_.size()) grow();
    ++sizes_by_peer_[entry.peer];
    ++size_;
    Entry*& first = link_to(*this, QueueKey::of(entry));
    if (first == nullptr) {
      entry.next_queue = nullptr;
      first = entry.earlier = entry.later = &entry;
      ++queues_;
      return;
    }
    entry.earlier = first->earlier;
    entry.later = first;
    entry.earlier->later = first->earlier = &entry;
    if (entry.number < first->number) replace_first(first, entry);
  }

  /// Returns the entry that has thereby become the first of the queue, or null.
  Entry* remove(Entry& entry) {
    --sizes_by_peer_.at(entry.peer);
    --size_;
    Entry*& first = link_to(*this, QueueKey::of(entry));
    if (entry.later == &entry) {
      first = entry.next_queue;
      if (--queues_ == 0 && buckets_.size() > kFewestBuckets) buckets_ = std::vector<Entry*>();
      return nullptr;
    }
    entry.earlier->later = entry.later;
    entry.later->earlier = entry.earlier;
    if (first != &entry) return nullptr;
    replace_first(first, *entry.later);
    return first;
  }

  /// Searches all queues.
  std::vector<Entry*> list_entries_of(int peer) const {
    std::vector<Entry*> found;
    for (Entry* first : buckets_) {
      for (; first != nullptr; first = first->next_queue) {
        if (first->peer != peer) continue;
        found.push_back(first);
        while (found.back()->later != first) found.push_back(found.back()->later);
      }
    }
    return found;
  }

 private:
  static constexpr std::size_t kFewestBuckets = 16;  // Every count is a power of two.

  // The pointer to the first entry of the queue, or the null pointer that ends the key's bucket.
  template <class Self>
  static auto& link_to(Self& self, const QueueKey& key) {
    auto* link = &self.buckets_[key.hash() & (self.buckets_.size() - 1)];
    while (*link != nullptr && QueueKey::of(**link) != key) link = &(*link)->next_queue;
    return *link;
  }

  static void replace_first(Entry*& first, Entry& entry) {
    entry.next_queue = first->next_queue;
    first = &entry;
  }

  void grow() {
    std::vector<Entry*> grown(std::max(kFewestBuckets, 4 * buckets_.size()));
    for (Entry* rest : buckets_) {
      while (rest != nullptr) {
        Entry& first = *std::exchange(rest, rest->next_queue);
        Entry*& bucket = grown[QueueKey::of(first).hash() & (grown.size() - 1)];
        first.next_queue = std::exchange(bucket, &first);
      }
    }
    buckets_ = std::move(grown);
  }

  std::vector<Entry*> buckets_;
  std::size_t queues_ = 0;
  std::size_t size_ = 0;
  std::map<int, std::size_t> sizes_by_peer_;
};

}  // namespace gloo_rocm
