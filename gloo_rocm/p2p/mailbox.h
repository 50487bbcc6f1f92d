// Runs a communicator's sends and receives, without ever blocking: it matches them by peer and tag,
// and has a line to each peer that it has dealt with.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "gloo_rocm/engine/pending_buffers.h"
#include "gloo_rocm/group/connections.h"
#include "gloo_rocm/p2p/matcher.h"

namespace gloo_rocm {

/// "recv (float32 x 8, from rank 1, tag 5)".
std::string describe(const Message& message);

class Mailbox final : private Line::Office {
 public:
  explicit Mailbox(Mesh& mesh);
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox() { linger(); }

  /// If it throws, the message is not one of this mailbox's, which must be abandoned.
  void add(Message& message);

  /// The mesh has a new link for messages.
  void open_line(int peer);

  bool is_idle() const { return pending_.empty() && (filling_ == 0 || is_closing_); }
  bool is_sending() const { return sends_ > 0; }
  bool needs_attention() const { return !is_idle() || is_thorough_; }

  /// These do what those of Collectives do.
  bool advance();
  Deadline watch(std::vector<pollfd>& events);
  void unwatch(std::span<const pollfd> events);
  void check_timeouts();
  std::string context() const;
  void abandon() noexcept;
  void fail_all(const std::exception_ptr& error) noexcept;

  /// Adds the ranks that pending messages wait for.
  void name_awaited(std::vector<int>& ranks) const;

  /// From now on every send counts as awaited, and what nobody has asked for is not worth waiting
  /// for.
  void begin_closing() { is_closing_ = true; }

  /// Cancels all receives if nothing else is left, and none of them has a message. True if it did.
  bool cancel_unmatched();

  /// Waits until closing the links would lose nothing that has been sent.
  void linger() noexcept;

 private:
  struct Correspondent {
    Correspondent(int peer, Line::Office& office) : line(peer, office) {}

    Line line;
    bool is_wanted = false;
    Clock::time_point last_moved;
  };

  Correspondent& correspondent(int peer);
  void post(Message& message);
  void match(Message& receive, std::shared_ptr<Arrival> arrival);
  bool deliver(const std::shared_ptr<Arrival>& arrival);
  bool unload(const Arrival& arrival);
  void take_in(const std::shared_ptr<Arrival>& offer);
  bool relieve_senders();
  void check_for_deaths();
  bool move_lines(bool is_thorough);

  void arrive(std::shared_ptr<Arrival> arrival) override;
  void fill(const Arrival& /*held*/) override { --filling_; }
  void end(Message& message) override { finish(message, nullptr); }
  void finish(Message& message, const std::exception_ptr& error) noexcept;

  Mesh& mesh_;
  const std::shared_ptr<PendingBuffers> pending_buffers_;
  std::list<Message*> pending_;
  std::map<int, Correspondent> correspondents_;
  std::size_t sends_ = 0;
  Matcher matcher_;

  std::list<std::shared_ptr<Arrival>> matched_;  // Not yet granted, or held and not yet copied.
  const Arrival* unloading_ = nullptr;
  std::optional<Port> unloader_;
  std::size_t unloaded_ = 0;

  std::list<std::shared_ptr<Arrival>> offers_;  // Neither matched nor granted.
  std::size_t relieved_bytes_ = 0;
  std::size_t filling_ = 0;  // Granted unasked, and not yet whole.

  bool is_thorough_ = false;  // A sleep comes next, so every line must be read.
  Deadline next_timeout_ = Deadline::never();
  Clock::time_point last_moved_;
  bool is_closing_ = false;
  const Message* at_fault_ = nullptr;
};

}  // namespace gloo_rocm
