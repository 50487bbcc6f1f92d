// What tells the ranks of one job from those of another that come to the same store.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "support/wire.h"

namespace gloo_rocm {

/// It is no secret: it lies in the store and travels in the clear.
class JobId {
 public:
  static constexpr std::size_t kLongestName = 200;

  /// Whether the ranks of an earlier attempt at the job may have the same name.
  enum class Scope : std::uint8_t { any_attempt, one_attempt };

  /// A job without a name.
  JobId() = default;

  /// An empty `name` is no name. A long name is shortened, and still differs from all others.
  explicit JobId(std::string_view name, Scope scope = Scope::any_attempt);

  /// For a rank that the launcher of the job `name` has started, but whose group may have ranks
  /// that were started by hand, and so have no name.
  static JobId presumed(std::string_view name, Scope scope = Scope::any_attempt);

  const std::string& name() const { return name_; }

  /// Whether ranks of the two may form a group.
  bool matches(const JobId& other) const;

  /// Whether the names show that neither is left over from an earlier attempt than the other.
  bool is_same_attempt(const JobId& other) const;

  /// `the job "Slurm 12.0"` or `a job without a name`.
  std::string describe() const;

  void write(WireWriter& writer) const;
  static JobId read(WireReader& reader);

 private:
  std::string name_;
  bool is_certain_ = false;
  Scope scope_ = Scope::any_attempt;  // It does not travel: equal names have equal scopes.
};

/// Says why `server`, which belongs to the job `other`, turns away `client`, a rank of `own`.
std::string describe_other_job(std::string_view server, const JobId& other, std::string_view client,
                               const JobId& own);

}  // namespace gloo_rocm
