// The name of a job, which keeps its ranks apart from other jobs' ranks that use the same store.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "support/wire.h"

namespace gloo_rocm {

/// A job's name is no secret: it is kept in the store and sent unencrypted.
class JobId {
 public:
  static constexpr std::size_t kLongestName = 200;

  /// Whether the ranks of an earlier attempt at the job may have the same name.
  enum class Scope : std::uint8_t { any_attempt, one_attempt };

  /// A job without a name.
  JobId() = default;

  /// An empty `name` means a job without a name. A long name is shortened and gets a hash.
  explicit JobId(std::string_view name, Scope scope = Scope::any_attempt);

  /// For a rank that the launcher of the job `name` has started, but whose group may also have
  /// ranks that were started by hand. A presumed name therefore also matches a job without a name.
  static JobId presumed(std::string_view name, Scope scope = Scope::any_attempt);

  const std::string& name() const { return name_; }

  /// Whether a rank with this id and a rank with `other` may form a group.
  bool matches(const JobId& other) const;

  /// Whether the names prove that both ids are of one attempt, so neither is left from before a
  /// restart.
  bool is_same_attempt(const JobId& other) const;

  /// `the job "Slurm 12.0"` or `a job without a name`.
  std::string describe() const;

  void write(WireWriter& writer) const;
  static JobId read(WireReader& reader);

 private:
  std::string name_;
  bool is_certain_ = false;
  Scope scope_ = Scope::any_attempt;  // Not sent to peers: equal names have equal scopes.
};

/// The message for when `server`, of the job `other`, rejects `client`, a rank of the job `own`.
std::string describe_other_job(std::string_view server, const JobId& other, std::string_view client,
                               const JobId& own);

}  // namespace gloo_rocm
