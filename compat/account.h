// What one buffer has under way, and what it has completed. The exchange's lock guards it.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>

namespace gloo::compat {

struct Account {
  struct Side {
    /// The peers of the completions that no wait has consumed.
    std::deque<int> completed;
    bool is_aborted = false;
  };

  Side sends;
  Side receives;

  /// The sends and receives that wait for their match.
  std::size_t unmatched = 0;

  /// Those that are matched, and will use the buffer's memory until they end.
  std::size_t transfers = 0;
};

/// A part of a buffer.
struct Region {
  std::shared_ptr<Account> account;
  std::byte* data = nullptr;
  std::size_t bytes = 0;
};

}  // namespace gloo::compat
