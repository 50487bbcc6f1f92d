// An error that can be sent to the other ranks of a group, so that all report the same first cause.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "support/text.h"
#include "support/wire.h"

namespace gloo_rocm {

/// Thrown only inside the library. raise() turns it into one of the public errors.
class RemoteError : public Error {
 public:
  // `cause` is a clause that stays true whichever rank reads it, so it never says "this rank".

  template <class... Parts>
  static RemoteError peer(int culprit, const Parts&... cause) {
    return {Kind::peer, concat(cause...), culprit};
  }

  template <class... Parts>
  static RemoteError mismatch(const Parts&... cause) {
    return {Kind::mismatch, concat(cause...)};
  }

  /// `late` has the ranks that were found to be late.
  static RemoteError timeout(const std::string& cause, std::vector<int> late = {});

  /// Decodes what rank `sender` has encoded with write().
  static RemoteError read(WireReader& reader, int sender);
  void write(WireWriter& writer) const;

  int culprit() const { return culprit_; }
  const std::vector<int>& late() const { return late_; }
  bool blames(int rank) const { return kind_ == Kind::peer && culprit_ == rank; }

  /// Whether another rank found the error. That rank has then notified all ranks already.
  bool is_forwarded() const { return reporter_ >= 0; }

  /// Throws the public error "`context`: <cause>".
  [[noreturn]] void raise(const std::string& context, const std::string& background = {}) const;

 private:
  enum class Kind : std::uint8_t { peer, timeout, mismatch };

  RemoteError(Kind kind, const std::string& cause, int culprit = -1)
      : Error(cause), kind_(kind), culprit_(culprit) {}

  Kind kind_;
  std::int32_t culprit_;
  std::vector<int> late_;
  std::int32_t reporter_ = -1;  // The rank that found the error, or -1 for this rank.
};

/// Encode and decode a list of ranks. A rank that is not below `group_size` is a ConnectionError.
void write_ranks(WireWriter& writer, const std::vector<int>& ranks);
std::vector<int> read_ranks(WireReader& reader, int group_size);

/// The message of any exception. For a failed allocation, it names the limits on memory.
std::string explain(const std::exception& error);

/// Turns `cause`, a RemoteError or this rank's own error, into the public "`context`: <cause>".
/// What `background` returns is added to a timeout or a mismatch.
std::exception_ptr as_public(const std::exception_ptr& cause, const std::string& context,
                             const std::function<std::string()>& background = {}) noexcept;

/// Throws the current exception again, but turns a failed allocation into an Error.
[[noreturn]] void rethrow_as_error();

/// How the message of every error in joining a group begins.
inline std::string could_not_start(int rank, int group_size) {
  return concat("rank ", rank, " of ", group_size, " could not start");
}

}  // namespace gloo_rocm
