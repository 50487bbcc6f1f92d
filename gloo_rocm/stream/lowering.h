// Lowers a plan to the table that a kernel runs. The result has no pointers and no sizes, so it
// serves every call that uses the plan.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gloo_rocm/core/plan_table.h"
#include "gloo_rocm/core/task.h"

namespace gloo_rocm {

struct Program {
  std::vector<std::uint64_t> words;  ///< The rounds.
  std::uint32_t rounds = 0;
  std::uint32_t scratch_slots = 0;
  std::uint32_t most_places = 0;
  bool writes_output = false;
  bool uses_windows = false;

  /// The kinds of combine that the instructions refer to. A call turns each into a Reducer.
  std::vector<Schedule::Combine> reducers;

  /// The plan with all its rounds, but with only the transfers that go through the proxy.
  Plan proxied;
  bool needs_proxy = false;
};

/// Transfers with `neighbours`, which are ranks in ascending order, go through the windows.
Program lower(const Plan& plan, std::span<const int> neighbours);

template <class Entry>
void append(std::vector<std::uint64_t>& words, const Entry& entry) {
  words.resize(words.size() + kWordsOf<Entry>);
  store(&words[words.size() - kWordsOf<Entry>], entry);
}

}  // namespace gloo_rocm
