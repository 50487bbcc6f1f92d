// Algorithms that were measured to be the fastest on a user's cluster, in place of the library's
// own switch points. docs/tuning.md gives the format of the file.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gloo_rocm/plan/selection.h"
#include "support/parse.h"

namespace gloo_rocm {

/// The words of a tuning file for a group without sockets, and with them.
inline constexpr std::array<std::string_view, 2> kTuningLinks{"shm", "sockets"};

class Tuning {
 public:
  /// Both throw InvalidArgument, naming the file, the line and the fault.
  static Tuning load(const NamedFile& file) { return parse(file, file.read()); }
  static Tuning parse(const NamedFile& file, std::string_view text);

  /// The file's algorithm if a rule applies to the call, and otherwise the library's algorithm. A
  /// rule does not apply if its algorithm reduces in a looser order than the library's algorithm.
  Algorithm choose(const CallTraits& traits, const Topology& topology) const;

  /// Whether there are rules, but only for other layouts.
  bool is_for_others_than(const Topology& topology) const;

  /// A text for ranks to compare. It depends on the rules alone, and not on their formatting.
  std::string describe() const;

 private:
  // The calls that one list of switch points is for.
  struct RuleKey {
    int ranks;
    int hosts;
    bool has_sockets;
    bool is_on_device;
    Collective collective;

    auto operator<=>(const RuleKey&) const = default;
  };

  // `previous` is the key of the section's previous rule, if any. Returns the key of this rule.
  RuleKey add_rule(const std::vector<std::string_view>& words, std::optional<RuleKey> previous);

  // The inner key is the size from which a rule applies.
  std::map<RuleKey, std::map<std::size_t, Algorithm>> rules_;
};

}  // namespace gloo_rocm
