// A group's failure in a form that can be passed on, so that every rank reports the first cause.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "support/wire.h"

namespace gloo_rocm {

/// Thrown inside the library. It reaches the caller as one of the public errors, by raise().
class Failure : public Error {
 public:
  enum class Kind : std::uint8_t { peer, timeout, mismatch };

  /// `cause` is a clause that holds for any rank that reads it. `culprit` counts for `peer` only.
  Failure(Kind kind, const std::string& cause, int culprit = -1)
      : Error(cause), kind_(kind), culprit_(culprit) {}

  /// A timeout for which these ranks were found to be late.
  static Failure timeout(const std::string& cause, std::vector<int> late);

  /// The failure that rank `sender` wrote.
  static Failure read(WireReader& reader, int sender);
  void write(WireWriter& writer) const;

  Kind kind() const { return kind_; }
  int culprit() const { return culprit_; }
  const std::vector<int>& late() const { return late_; }
  bool blames(int rank) const { return kind_ == Kind::peer && culprit_ == rank; }

  /// Whether another rank found it, and has therefore told everyone already.
  bool is_hearsay() const { return reporter_ >= 0; }

  /// Throws the public error "`context`: <cause>".
  [[noreturn]] void raise(const std::string& context, const std::string& background = {}) const;

 private:
  Kind kind_;
  std::int32_t culprit_;
  std::vector<int> late_;
  std::int32_t reporter_ = -1;  // The rank that found it, unless that is this one.
};

/// A list of ranks. Reading throws ConnectionError unless all are below `group_size`.
void write_ranks(WireWriter& writer, const std::vector<int>& ranks);
std::vector<int> read_ranks(WireReader& reader, int group_size);

/// What any exception has to say. That of a failed allocation names the limits on memory.
std::string explain(const std::exception& error);

/// `cause`, a Failure or an error of this rank's own, as the public "`context`: <cause>".
/// What `background` returns is added to a timeout or a mismatch.
std::exception_ptr as_public(const std::exception_ptr& cause, const std::string& context,
                             const std::function<std::string()>& background = {}) noexcept;

/// Throws the current exception again; a failed allocation as an Error.
[[noreturn]] void rethrow_as_error();

/// The context of every error in joining a group.
std::string could_not_start(int rank, int group_size);

}  // namespace gloo_rocm
