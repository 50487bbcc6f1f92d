// Pairs what peers have announced with the memory that it is for. It does no I/O.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "compat/account.h"
#include "compat/notice.h"

namespace gloo::compat {

struct Match {
  Announcement message;
  Region region;
};

class Matcher {
 public:
  // Each of these returns what has matched, or else keeps its argument waiting.

  /// An offer takes the earliest receive that fits it. A write takes its window.
  std::optional<Match> announce(const Announcement& message);

  /// `sources` is sorted, and has no rank twice.
  std::optional<Match> post(Region region, std::vector<int> sources, std::uint64_t slot);

  /// A window takes all writes for its peer and slot, until it is withdrawn.
  std::vector<Match> open_window(const Region& region, int peer, std::uint64_t slot);
  bool has_window(int peer, std::uint64_t slot) const { return windows_.contains({peer, slot}); }

  /// Forgets the receives and windows of one buffer.
  void withdraw(const Account& account);

  /// The ranks that they wait for.
  std::set<int> sources_of(const Account& account) const;

  /// The ranks that are the only source of some receive, with the number of those.
  const std::map<int, std::size_t>& awaited() const { return awaited_; }

  bool has_choice_of_sources() const { return choices_ > 0; }
  bool has_windows() const { return !windows_.empty(); }

 private:
  struct Receive {
    Region region;
    std::vector<int> sources;
  };

  // In the order of their coming. No receive fits any of the offers.
  struct Slot {
    std::list<Receive> receives;
    std::list<Announcement> offers;
  };

  void forget(const Receive& receive);
  void prune(std::uint64_t slot);

  std::unordered_map<std::uint64_t, Slot> slots_;
  std::map<int, std::size_t> awaited_;
  std::size_t choices_ = 0;

  std::map<std::pair<int, std::uint64_t>, Region> windows_;
  std::list<Announcement> early_writes_;
};

}  // namespace gloo::compat
