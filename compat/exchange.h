// Runs the sends and receives of one context's buffers, by the protocol in notice.h.
//
// It has no thread. The end of each of the communicator's calls takes the next steps, so transfers
// go on while nobody waits. Those calls have no timeout: in Gloo only a wait has one.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "compat/group.h"
#include "compat/listeners.h"
#include "compat/matcher.h"

namespace gloo::compat {

/// Thread-safe. What fails throws IoException, and so does all that comes later.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  using Side = Account::Side Account::*;

  /// Due before anything is posted.
  void open(Group& group);

  // For unbound buffers.
  void send(Region region, int peer, std::uint64_t slot);
  void receive(Region region, std::vector<int> sources, std::uint64_t slot);

  // For bound ones.
  void write(Region region, int peer, std::uint64_t slot, std::size_t offset);
  void open_window(const Region& region, int peer, std::uint64_t slot);

  /// Consumes a completion and returns its peer, or consumes an abort and returns none.
  std::optional<int> wait(Account& account, Side side, std::chrono::milliseconds timeout);
  void abort_wait(Account& account, Side side);

  /// From its return on, the buffer's memory is not touched. It waits for transfers that have
  /// begun, and fails the context if they outlast `patience`.
  void withdraw(Account& account, std::chrono::milliseconds patience) noexcept;

  /// The same for all buffers. The group is not used again.
  void close(std::chrono::milliseconds patience) noexcept;

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// Runs under the lock when a call has ended, and is told whether that went well.
  using Sequel = std::function<void(bool)>;

  struct Unanswered {
    Region region;                                   // Has no data if the notice has carried it.
    std::shared_ptr<std::vector<std::byte>> copy{};  // Once the buffer is gone.
  };

  struct Peer {
    std::map<std::int64_t, Unanswered> unanswered;

    // They arrive one at a time, so that a small message does not complete before a large one.
    std::deque<Match> matched;
    bool is_receiving = false;
  };

  template <class Step>
  void act(Lock& lock, Step step) noexcept;
  template <class Step>
  void post(Step step);
  void follow(const gloo_rocm::Work& work, const Sequel& sequel) noexcept;
  void track(gloo_rocm::Work work, Sequel sequel);

  void announce(Notice notice, Region region, int peer);
  void tell(int peer, const Notice& notice, Sequel sequel = {});
  void take_answer(int peer, std::int64_t number);
  void hand_over_sends(const Account& account);

  void advance();
  void listen();
  void hear(const Announcement& message);
  void accept(std::optional<Match> match);
  void take_in(int peer);

  void time_out(const Account& account, Side side, std::chrono::milliseconds timeout);
  void fail(const std::string& cause) noexcept;
  void stop(const std::string& cause) noexcept;

  std::mutex mutex_;
  std::condition_variable has_changed_;
  Group* group_ = nullptr;
  std::optional<std::string> failure_;

  std::map<int, Peer> peers_;
  Matcher matcher_;
  Listeners listeners_;
  std::int64_t last_number_ = 0;

  std::vector<std::pair<gloo_rocm::Work, Sequel>> unfollowed_;
  std::size_t under_way_ = 0;  // Calls other than those of listeners.

  // While a marker is on its way, offers are held back, to be matched in the order of their
  // numbers.
  bool awaits_marker_ = false;
  std::vector<Announcement> held_;
};

}  // namespace gloo::compat
