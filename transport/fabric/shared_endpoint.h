// An endpoint that the links of all communicators share, because each endpoint pins much memory.
//
// The threads that drive links poll the endpoint for all of them. When none does, its own thread
// takes over, as the kernel does for sockets: it accepts connections, takes in data, answers for
// it, and wakes the threads that sleep. It also watches the links' sockets.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "transport/fabric/stream.h"

namespace gloo_rocm {

class SharedEndpoint final : private FabricTransfers::Observer {
 public:
  /// The process's endpoint on `card` with this `number`. It opens in the background.
  static std::shared_ptr<SharedEndpoint> acquire(const Card& card, int number);

  explicit SharedEndpoint(Card card);
  SharedEndpoint(const SharedEndpoint&) = delete;
  SharedEndpoint& operator=(const SharedEndpoint&) = delete;
  ~SharedEndpoint();

  const Card& card() const { return card_; }

  /// The copy in a forked child must be left alone.
  bool is_inherited() const { return generation_ != ForkLock::generation(); }

  /// Transfers with a peer that has failed may never end, and then keep their buffers. So after a
  /// failure, new links get a new endpoint.
  void retire() { is_retired_ = true; }

  /// The functions below need it, and so do the streams.
  class Lock;

  /// Throws the Error with which the opening has failed. The rest need an open endpoint.
  bool is_open() const;

  const std::string& address() { return transfers_->endpoint().address(); }

  FabricStream& add_stream(int peer);
  void watch_socket(FabricStream& stream, Descriptor socket);
  void remove_stream(FabricStream& stream) noexcept;

  void poll() noexcept;

  /// False once the process is exiting. Nobody may sleep then.
  bool has_thread() const { return !is_stopping_; }

  /// Between these two, the endpoint's thread polls on behalf of the caller.
  void begin_sleep();
  void end_sleep() { --sleepers_; }

 private:
  Fragment* on_message(const FabricHeader& header, std::span<const std::byte> payload) override;
  void on_end(std::uint64_t key, FabricTransfer::Role role, std::size_t received,
              int error) override;
  void on_free_buffer() override;

  static void stop_all_threads() noexcept;
  void stop_thread();

  FabricStream* find(std::uint64_t key);
  bool make_progress() noexcept;
  void fail_all(const std::exception& error) noexcept;
  bool needs_timer() const;
  void run() noexcept;
  void serve_and_sleep(std::unique_lock<std::mutex>& lock);
  Deadline serve();
  Deadline end_drained_streams();
  void read_sockets();

  const Card card_;
  const unsigned generation_ = ForkLock::generation();
  std::shared_ptr<void> registry_;
  std::atomic<bool> is_retired_ = false;

  std::mutex mutex_;
  std::unique_ptr<FabricTransfers> transfers_;
  std::exception_ptr failure_;
  std::unordered_map<std::uint64_t, std::unique_ptr<FabricStream>> streams_;
  bool has_draining_ = false;
  int sleepers_ = 0;
  unsigned polls_ = 0;  // By other threads, since the endpoint's thread last stood by.

  bool is_standing_by_ = false;
  bool has_timer_ = false;  // The thread will wake soon by itself.
  bool is_stopping_ = false;
  Clock::time_point last_activity_;
  Descriptor sockets_;
  Notifier notifier_;
  std::thread thread_;
};

/// On release, it wakes the endpoint's thread if work is left that no event will announce.
class SharedEndpoint::Lock {
 public:
  explicit Lock(SharedEndpoint& endpoint) : endpoint_(endpoint), lock_(endpoint.mutex_) {}
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() {
    if (!endpoint_.has_timer_ && endpoint_.needs_timer()) endpoint_.notifier_.notify();
  }

  /// For a copy, which must not hold up other threads.
  template <class Action>
  void unlocked(Action action) noexcept {
    lock_.unlock();
    action();
    lock_.lock();
  }

 private:
  SharedEndpoint& endpoint_;
  std::unique_lock<std::mutex> lock_;
};

}  // namespace gloo_rocm
