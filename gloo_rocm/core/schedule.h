// A plan joined to this rank's links, with everything worked out that need not be at each call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "gloo_rocm/plan/plan.h"
#include "transport/links.h"

namespace gloo_rocm {

class LinkSet;
enum class Traffic : std::uint8_t;

struct Schedule {
  /// `place` is where a transfer lies if those of its direction are packed together, in blocks.
  struct Send {
    Links* links;
    std::vector<int> peers;  ///< Only one, unless the links multicast.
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
    int lender;  ///< The index of the receive that may have borrowed it, or -1.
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

  // The most that this rank needs: slots in all, transfers one way in a round, sources in a
  // combine.
  int scratch_slots = 0;
  std::size_t most_transfers = 0;
  std::size_t most_sources = 0;
};

/// All of the plan's links must exist for that traffic.
Schedule make_schedule(const Plan& plan, const LinkSet& link_set, Traffic traffic);

}  // namespace gloo_rocm
