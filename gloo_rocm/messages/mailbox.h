// Runs a communicator's sends and receives, without ever blocking: it matches them by peer and tag,
// and has a line to each peer that it has dealt with.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "gloo_rocm/mesh/mesh.h"
#include "gloo_rocm/messages/line.h"

namespace gloo_rocm {

/// "recv (float32 x 8, from rank 1, tag 5)".
std::string describe(const Message& message);

class Mailbox final : private Line::Office {
 public:
  explicit Mailbox(Mesh& mesh) : mesh_(mesh) {}
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox();

  /// If it throws, the message is not one of this mailbox's, which must be abandoned.
  void add(Message& message);

  /// The mesh has a new link for messages.
  void open_line(int peer);

  bool is_idle() const { return pending_.empty(); }
  bool needs_attention() const { return !is_idle() || is_thorough_; }

  /// These do what those of Collectives do.
  bool advance();
  Deadline watch(std::vector<pollfd>& events);
  void unwatch(std::span<const pollfd> events);
  void check_timeouts();
  std::string context() const;
  void abandon() noexcept;
  void fail_all(const std::exception_ptr& error) noexcept;

  /// Cancels all receives if nothing else is left, and none of them has a message. True if it did.
  bool cancel_unmatched();

 private:
  struct Correspondent {
    Correspondent(int peer, Line::Office& office) : line(peer, office) {}

    Line line;
    bool is_wanted = false;
    std::size_t unmatched_receives = 0;
    Clock::time_point last_moved;
  };

  // Of one tag, each in the order of its coming.
  struct Queues {
    std::list<Message*> receives;
    std::list<std::shared_ptr<Arrival>> arrivals;
  };

  Correspondent& correspondent(int peer);
  void post(Message& message);
  std::size_t& unmatched_for(int peer);
  void match(Message& receive, std::shared_ptr<Arrival> arrival);
  bool deliver(const std::shared_ptr<Arrival>& arrival);
  bool unload(const Arrival& arrival);
  bool relieve_blocked_senders();
  bool move_lines(bool is_thorough);

  void arrive(std::shared_ptr<Arrival> arrival) override;
  void end(Message& message) override;

  Mesh& mesh_;
  std::list<Message*> pending_;
  std::map<int, Correspondent> correspondents_;
  std::unordered_map<std::uint64_t, Queues> by_tag_;
  std::size_t unmatched_ = 0;
  std::size_t unmatched_from_anyone_ = 0;

  std::list<std::shared_ptr<Arrival>> matched_;  // Not yet granted, or held and not yet copied.
  const Arrival* unloading_ = nullptr;
  std::optional<Port> unloader_;
  std::size_t unloaded_ = 0;

  std::list<std::shared_ptr<Arrival>> blocked_;  // Unmatched offers whose senders wait.
  std::size_t relieved_bytes_ = 0;

  bool is_thorough_ = false;  // A sleep comes next, so every line must be read.
  Deadline next_timeout_ = Deadline::never();
  Clock::time_point last_moved_;
  std::chrono::milliseconds last_timeout_{};
  const Message* at_fault_ = nullptr;
};

}  // namespace gloo_rocm
