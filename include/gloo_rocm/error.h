// What the library throws. Each message says who failed, in which call, and why.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "gloo_rocm/export.h"

namespace gloo_rocm {

/// The base of everything thrown. Thrown as itself when the operating system or a store refuses
/// something, or a custom operator throws.
class GLOO_ROCM_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A bad argument, option or environment variable. A call that throws this has sent nothing and
/// changed no buffer. If it was refused on all ranks, the communicator stays usable.
class GLOO_ROCM_API InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// A wait reached its deadline.
class GLOO_ROCM_API TimeoutError : public Error {
 public:
  explicit TimeoutError(const std::string& message, std::vector<int> ranks = {})
      : Error(message), ranks_(std::make_shared<const std::vector<int>>(std::move(ranks))) {}

  // A move would leave no ranks behind.
  TimeoutError(const TimeoutError&) = default;
  TimeoutError& operator=(const TimeoutError&) = default;

  /// The ranks that were found to be late, stopped or cut off, in ascending order. There may be
  /// more.
  const std::vector<int>& ranks() const noexcept { return *ranks_; }

 private:
  std::shared_ptr<const std::vector<int>> ranks_;
};

/// This rank has called abort() or shrink(), or has cancelled the call.
class GLOO_ROCM_API AbortError : public Error {
 public:
  using Error::Error;
};

/// The other ranks have shrunk the group without this one.
class GLOO_ROCM_API ExcludedError : public Error {
 public:
  using Error::Error;
};

/// Ranks disagree on a call or on their settings, or do not accept each other's credentials.
class GLOO_ROCM_API MismatchError : public Error {
 public:
  using Error::Error;
};

/// Another rank died, left early, aborted, could not be reached or failed for a reason of its own.
class GLOO_ROCM_API PeerError : public Error {
 public:
  PeerError(int rank, const std::string& message) : Error(message), rank_(rank) {}

  /// The rank at fault, which need not be the rank that passed the error on.
  int rank() const noexcept { return rank_; }

 private:
  int rank_;
};

/// This rank's GPU cannot be used: no GPU support, no code for its architecture, or a failure in
/// the GPU runtime.
class GLOO_ROCM_API DeviceError : public Error {
 public:
  using Error::Error;
};

}  // namespace gloo_rocm
