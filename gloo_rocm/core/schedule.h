// A schedule is a plan bound to this rank's links. It holds everything that can be worked out once,
// instead of at each call. The structs mirror those of plan/plan.h.
#pragma once

#include <cstddef>
#include <vector>

#include "gloo_rocm/plan/plan.h"
#include "transport/links.h"

namespace gloo_rocm {

struct Schedule {
  /// `place` is the offset in blocks of a transfer, if a round's sends, or its receives, are
  /// packed.
  struct Send {
    Links* links;
    std::vector<int> peers;  ///< A single peer, unless the links multicast.
    Operand source;
    int place;
  };

  struct Receive {
    Links* links;
    int peer;
    Operand target;
    int place;
    bool borrows;
  };

  struct Source {
    Operand operand;
    int lender;  ///< The index of the receive that may have borrowed the operand, or -1.
  };

  struct Combine {
    Operand target;
    std::vector<Source> sources;
    bool is_last;
    std::vector<int> inputs;
  };

  struct Round {
    std::vector<Send> sends;
    std::vector<Receive> receives;
    std::vector<Combine> combines;
    bool is_ack = false;
  };

  std::vector<Round> rounds;

  int scratch_slots = 0;
  std::size_t most_transfers = 0;  ///< The most sends, or receives, of any round.
  std::size_t most_sources = 0;    ///< The most sources of any combine.
};

}  // namespace gloo_rocm
