// A group of ranks and the collectives that it runs.
#pragma once

#include <memory>

#include "gloo_rocm/buffer.h"
#include "gloo_rocm/error.h"
#include "gloo_rocm/export.h"
#include "gloo_rocm/options.h"
#include "gloo_rocm/store.h"
#include "gloo_rocm/types.h"

namespace gloo_rocm {

/// One rank's handle on a group. Ranks may be processes or threads.
///
/// Every rank makes the same calls in the same order, with the same count, type, operator, root
/// and kind of memory. A call returns when this rank's part is done. An input and its output are
/// either the same memory or do not overlap.
///
/// A call that is refused before it starts throws InvalidArgument, or DeviceError for a GPU that
/// cannot be used. It sends and writes nothing, but it counts: if it was not refused on all ranks,
/// the next is a MismatchError. Any later failure leaves the output unspecified, is passed on to
/// the other ranks, and is thrown again by every further call.
///
/// A communicator runs one call at a time, from any thread. Different ones are independent.
class GLOO_ROCM_API Communicator {
 public:
  /// Joins the group that the launcher's variables describe: `Communicator(Options{})`.
  static Communicator from_environment();

  /// Joins a group. Returns once all ranks have arrived.
  explicit Communicator(const Options& options);

  /// Joins a group that meets in the caller's own store. `options.store` is not used.
  Communicator(Store& store, const Options& options);

  Communicator(Communicator&& other) noexcept;
  Communicator& operator=(Communicator&& other) noexcept;

  /// Leaves without waiting for the others. What this rank has sent is still delivered; over a
  /// socket, only to a rank that reads it within a few minutes.
  ~Communicator();

  /// This rank's number, from 0 to size() - 1.
  int rank() const;

  /// The number of ranks.
  int size() const;

  /// Replaces `data` with the element-wise reduction of all ranks' data. All get the same bits.
  void allreduce(const Buffer& data, ReduceOp op = ReduceOp::sum, const CallOptions& options = {});

  /// Writes the element-wise reduction of all ranks' `input` to `output`.
  void allreduce(const ConstBuffer& input, const Buffer& output, ReduceOp op = ReduceOp::sum,
                 const CallOptions& options = {});

  /// Replaces `data` with that of rank `root`.
  void broadcast(const Buffer& data, int root, const CallOptions& options = {});

  /// Writes the root's `input` to every rank's `output`. Other ranks' `input` is ignored.
  void broadcast(const ConstBuffer& input, const Buffer& output, int root,
                 const CallOptions& options = {});

  /// The algorithm that the last call ran; `automatic` before the first. No call may be running.
  Algorithm last_algorithm() const;

 private:
  class State;
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace gloo_rocm
