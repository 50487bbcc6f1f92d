// The one thread of a process that makes links and carries notices, for all its communicators. So a
// rank can be reached whatever its own threads are doing. It touches no payload and runs no user's
// code, and it sleeps unless a socket or a timer has something for it.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "support/bell.h"
#include "support/deadline.h"

namespace gloo_rocm {

class Errand;

class ServiceThread {
 public:
  ServiceThread();
  ServiceThread(const ServiceThread&) = delete;
  ServiceThread& operator=(const ServiceThread&) = delete;
  ~ServiceThread();

  /// Other threads hold this while they make, use or destroy an errand.
  using Lock = std::unique_lock<std::mutex>;
  Lock lock() { return Lock(mutex_); }

  /// Returns once the thread has let go of the descriptors of all errands that were destroyed.
  void settle(Lock& lock);

 private:
  friend class Errand;

  struct Entry {
    Errand* errand;  // Null once it is gone.
    Deadline due = Deadline::passed();
    std::size_t first_event = 0;
    std::size_t end_of_events = 0;
  };

  void run();
  void serve(const std::vector<pollfd>& events);
  Deadline watch(std::vector<pollfd>& events);

  std::mutex mutex_;
  std::condition_variable has_woken_;
  std::uint64_t wake_ups_ = 0;
  bool is_stopping_ = false;
  std::list<Entry> entries_;
  Bell bell_;
  std::thread thread_;
};

/// Something that the service thread does bit by bit, for as long as the object exists. All of it
/// happens under the thread's lock. An errand may destroy itself or another in advance().
class Errand {
 public:
  explicit Errand(ServiceThread& thread);
  Errand(const Errand&) = delete;
  Errand& operator=(const Errand&) = delete;
  virtual ~Errand() { entry_.errand = nullptr; }

  /// Does what can be done without waiting.
  virtual void advance() noexcept = 0;

  /// Adds the events after which to advance, and says when to do so anyway.
  virtual Deadline watch(std::vector<pollfd>& events) const = 0;

 protected:
  /// Asks for advance() soon, as a new errand does.
  void poke();

 private:
  ServiceThread& thread_;
  ServiceThread::Entry& entry_;
};

}  // namespace gloo_rocm
