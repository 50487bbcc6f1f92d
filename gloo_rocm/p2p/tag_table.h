// A map from MessageKey that keeps the keys of each tag in order. It is a hash table of small
// trees, since a search of one large tree would miss the cache at most of its levels.
#pragma once

#include <cstddef>
#include <map>
#include <utility>
#include <vector>

#include "gloo_rocm/p2p/incoming_message.h"

namespace gloo_rocm {

template <class Value>
class TagTable {
 public:
  using Bucket = std::map<MessageKey, Value>;

  std::size_t size() const { return size_; }

  /// It has all keys with the tag of `key`, and perhaps others. insert() invalidates it.
  const Bucket& bucket_of(const MessageKey& key) const { return *find_bucket(*this, key); }

  /// The first entry in the queue of `key`, or null.
  const Bucket::value_type* head_of(MessageKey key) const {
    if (size_ == 0) return nullptr;
    key.number = 0;
    const Bucket& bucket = bucket_of(key);
    const auto head = bucket.lower_bound(key);
    return head != bucket.end() && head->first.has_queue_of(key) ? &*head : nullptr;
  }

  void insert(const MessageKey& key, Value value) {
    if (size_ > kLoad * (buckets_.size() + 1)) grow();
    find_bucket(*this, key)->emplace(key, std::move(value));
    ++size_;
  }

  /// Removes an entry that exists.
  Value take(MessageKey key) {
    Value value = std::move(find_bucket(*this, key)->extract(key).mapped());
    if (--size_ == 0) buckets_ = std::vector<Bucket>();
    return value;
  }

  /// The values for which `test` holds, in any order.
  template <class Test>
  std::vector<Value> select(Test test) const {
    std::vector<Value> found;
    const auto search = [&](const Bucket& bucket) {
      for (const auto& [key, value] : bucket) {
        if (test(value)) found.push_back(value);
      }
    };
    search(only_);
    for (const Bucket& bucket : buckets_) search(bucket);
    return found;
  }

 private:
  static constexpr std::size_t kLoad = 4;

  template <class Self>
  static auto* find_bucket(Self& self, const MessageKey& key) {
    return self.buckets_.empty() ? &self.only_ : &self.buckets_[key.tag % self.buckets_.size()];
  }

  // The count is odd, so tags that are multiples of a power of two spread too.
  void grow() {
    std::vector<Bucket> grown(size_ | 1);
    const auto move = [&grown](Bucket& from) {
      while (!from.empty()) {
        Bucket& to = grown[from.begin()->first.tag % grown.size()];
        to.insert(to.end(), from.extract(from.begin()));
      }
    };
    move(only_);
    for (Bucket& bucket : buckets_) move(bucket);
    buckets_ = std::move(grown);
  }

  Bucket only_;  // Until there are buckets. So a few entries need no table.
  std::vector<Bucket> buckets_;
  std::size_t size_ = 0;
};

}  // namespace gloo_rocm
