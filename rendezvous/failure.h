// A group's failure in a form that can be passed on, so that every rank reports the first cause.
#pragma once

#include <cstdint>
#include <string>

#include "support/wire.h"

namespace gloo_rocm {

/// Thrown inside the library. It reaches the caller as one of the public errors, by raise().
class Failure : public Error {
 public:
  enum class Kind : std::uint8_t { peer, timeout, mismatch };

  /// `cause` is a clause that holds for any rank that reads it. `culprit` counts for `peer` only.
  Failure(Kind kind, const std::string& cause, int culprit = -1)
      : Error(cause), kind_(kind), culprit_(culprit) {}

  /// The failure that another rank wrote. Who that was is `reporter`, and goes into the cause.
  static Failure read(WireReader& reader, int reporter);
  void write(WireWriter& writer) const;

  /// Whether another rank found it, and has therefore told everyone already.
  bool is_hearsay() const { return is_hearsay_; }

  /// Throws the public error "`context`: <cause>".
  [[noreturn]] void raise(const std::string& context) const;

 private:
  Kind kind_;
  std::int32_t culprit_;
  bool is_hearsay_ = false;
};

}  // namespace gloo_rocm
