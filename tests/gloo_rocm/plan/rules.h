// What the executor relies on in one rank's plan, whatever the other ranks do.
#pragma once

#include <vector>

#include "tests/gloo_rocm/plan/contract.h"

namespace gloo_rocm {

/// Each check throws a Fault.
class Rules {
 public:
  explicit Rules(const Contract& contract);

  void check_outline(const Plan& plan) const;
  void check(int rank, const Round& round);

 private:
  // Says in which round a block or slot was last used by a transfer, and how.
  struct Use {
    int stamp = 0;
    const Receive* loan = nullptr;
  };

  void check_sends(const Round& round);
  void check_receives(const Round& round);
  void check_combine(const Combine& combine) const;
  void check_operand(const Operand& operand) const;
  void check_peer(int peer, std::vector<int>& stamps) const;

  int place_of(const Operand& operand) const;
  const Receive* loan_at(int place) const;

  const Contract& contract_;
  int rank_ = 0;
  Blocks inputs_;
  Blocks outputs_;
  int stamp_ = 0;  // Different for every round, so that nothing needs clearing.
  std::vector<Use> uses_;
  std::vector<int> sent_to_;
  std::vector<int> received_from_;
};

}  // namespace gloo_rocm
