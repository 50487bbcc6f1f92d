// How ranks agree on the staging of a large device call, and so on its tiles.
//
// A process has only a few large staging areas. A call that waited for one could deadlock with
// another communicator's, which holds it here and waits for it elsewhere. So ranks take the best
// that they can get, and unless all could, they try the next: shared, wide, and then narrow.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "gloo_rocm/engine/tasks.h"

namespace gloo_rocm {

class StagingVote {
 public:
  explicit StagingVote(Mesh& mesh);

  /// Each returns the next ballot, a small collective on the host, or null once it is decided.
  const Task* begin(const CollectiveCall& call);
  const Task* after_ballot();

  GpuPath outcome() const { return outcome_; }
  int rails() const { return outcome_ == GpuPath::large_pinned ? answer_ : 1; }

  /// The leases that go with the outcome, one per rail. None for a rank that is on no GPU.
  std::vector<std::shared_ptr<DeviceWorkspace>> take_workspaces();

  void abandon() noexcept;

 private:
  enum class Question : std::uint8_t { small, offers, mapped, wide };

  // From worst to best. A rank that is on no GPU needs no area, and is always ready.
  enum class Readiness : std::uint64_t { never, not_now, ready };

  struct Offer {
    Readiness readiness = Readiness::never;
    IpcHandle ipc_handle;
  };

  const Task* ask_for_best() { return may_share_ ? make_offer() : ask_for_wide(); }
  const Task* make_offer();
  const Task* answer_offers();
  const Task* ask_for_wide();
  const Task* ask(Question question, int own_answer);
  bool map_areas();
  void explain(const std::exception& error) const;

  Mesh& mesh_;
  bool may_share_;  // Alike on all ranks.
  std::map<std::pair<const Device*, std::uint64_t>, std::shared_ptr<const std::byte>> mappings_;

  Device* device_ = nullptr;
  std::shared_ptr<MappedWorkspace> shared_;
  int most_rails_ = 1;
  std::vector<std::shared_ptr<DeviceWorkspace>> wide_;
  GpuPath outcome_ = GpuPath::small_pinned;

  Question question_ = Question::wide;
  Task ballot_;
  std::vector<Offer> offers_;
  std::uint8_t answer_ = 0;  // This rank's, and then the least of all. Yes is 1.
};

}  // namespace gloo_rocm
