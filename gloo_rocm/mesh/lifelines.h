// Idle connections that show a death to a rank which has no link to the victim.
//
// Each rank of a job holds one to the next rank that is still there. A rank that leaves says goodbye on
// its own and on those held to it. One that closes without a goodbye, and whose doorway then refuses too,
// has died.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <optional>
#include <set>

#include "gloo_rocm/mesh/directory.h"
#include "gloo_rocm/mesh/service_thread.h"
#include "rendezvous/visit.h"

namespace gloo_rocm {

class Lifelines final : public Errand {
 public:
  Lifelines(ServiceThread& thread, const Directory& job, std::function<void(int rank)> on_death);
  ~Lifelines() override { say_goodbye(); }

  /// Another rank has come to hold one.
  void admit(int rank, Descriptor socket);

  /// Waits, briefly, until this rank holds one.
  void await_first(ServiceThread::Lock& lock);

  /// Closes them all for good.
  void say_goodbye() noexcept;

  /// The ranks whose lifelines have closed without a goodbye. No firewall can fake that.
  const std::set<int>& lost() const { return lost_; }

  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& events) const override;

 private:
  struct Lifeline {
    enum class Fate : std::uint8_t { open, left, lost };

    int rank;
    Descriptor socket;
    bool is_confirmed;
    MessageCollector word{0};

    Fate listen();
  };

  void reach_out();
  void pass_over();

  const Directory& job_;
  std::function<void(int)> on_death_;
  std::list<Lifeline> held_to_this_;
  std::set<int> lost_;

  int distance_ = 1;  // To the rank that this one watches, or is trying to.
  std::optional<Lifeline> held_;
  std::optional<Visit> visit_;
  Deadline next_step_ = Deadline::passed();
  bool has_left_ = false;
  bool has_tried_ = false;
  std::condition_variable has_tried_first_;
};

}  // namespace gloo_rocm
