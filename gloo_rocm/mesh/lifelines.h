// Idle connections that show a death to a rank which has no link to the victim.
//
// Each rank of a job holds one to the next rank that is still there. A rank that leaves says
// goodbye on its own and on those held to it. One that closes without a goodbye, and whose doorway
// then refuses too, has died.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <set>

#include "gloo_rocm/group/rank_map.h"
#include "gloo_rocm/mesh/service_thread.h"
#include "rendezvous/visit.h"

namespace gloo_rocm {

class Lifelines final : public Errand {
 public:
  struct Listener {
    std::function<void(int rank)> on_death;
    std::function<void()> on_last_gone;

    /// Whether this rank has voted in a shrink, and so may be part of a group that others do not
    /// know of.
    std::function<bool()> has_voted;
  };

  Lifelines(ServiceThread& thread, const Directory& job, Listener listener);
  ~Lifelines() override { say_goodbye(); }

  /// Another rank has come to hold one.
  void admit(int rank, Descriptor socket);

  /// Holds none to these ranks any more.
  void pass_over(const std::vector<int>& ranks);

  /// Waits, briefly, until this rank holds one.
  void await_one(ServiceThread::Lock& lock);

  /// Closes them all for good.
  void say_goodbye() noexcept;

  /// The ranks that have closed a lifeline in an orderly way, which no firewall does, and that
  /// cannot have gone on in another group.
  const std::set<int>& lost() const { return lost_; }

  void advance() noexcept override;
  Deadline watch(std::vector<pollfd>& events) const override;

 private:
  struct Lifeline {
    enum class Fate : std::uint8_t { open, abandoned, broken, ended, left, left_as_voter };

    int rank;
    Descriptor socket;
    bool is_confirmed;
    MessageCollector word{1};

    Fate listen();
  };

  void reach_out();
  void note(int rank, Lifeline::Fate fate);

  const Directory& job_;
  Listener listener_;
  std::list<Lifeline> held_to_this_;
  std::set<int> lost_;
  std::set<int> passed_over_;

  // Ranks that have gone without a goodbye, and when that counts unless they are back.
  std::map<int, Deadline> missing_;

  int distance_ = 1;  // To the rank that this one watches, or is trying to.
  std::optional<Lifeline> held_;
  std::optional<Visit> visit_;
  Deadline next_step_ = Deadline::passed();
  bool has_left_ = false;
  bool has_met_silence_ = false;  // Some rank that it has passed may still be there.
  std::condition_variable has_settled_;
};

}  // namespace gloo_rocm
