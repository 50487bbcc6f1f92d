// Every collective and message, declared once for all three of its forms:
//
//     comm.allreduce(data);                               // returns when this rank's part is done
//     Work work = comm.async().allreduce(data);           // returns at once
//     comm.enqueue().allreduce(data.on_device(stream));   // queued on the stream, like a kernel
#pragma once

#include <cstdint>
#include <span>
#include <type_traits>

#include "gloo_rocm/buffer.h"
#include "gloo_rocm/export.h"
#include "gloo_rocm/options.h"
#include "gloo_rocm/reduction.h"
#include "gloo_rocm/shares.h"
#include "gloo_rocm/work.h"

namespace gloo_rocm {

namespace detail {
class CommunicatorImpl;
}

/// For recv(): whichever rank has a message with the tag.
inline constexpr int kAnyRank = -1;

/// For split(): this rank joins no new communicator.
inline constexpr int kNoColor = -1;

/// What the calls of enqueue() return. The stream is the handle on such a call.
struct GLOO_ROCM_API Enqueued{};

/// `Result` is void for the blocking calls of a Communicator, Work for the calls of async(), and
/// Enqueued for the calls of enqueue().
///
/// All ranks start the same collectives in the same order, with the same count, type, operator,
/// root and kind of memory. Each rank may use the blocking or the asynchronous form, and a
/// communicator runs those in order. A collective that one rank enqueues, all ranks must enqueue.
/// An input is never written, unless it is the output too, in the way that its call describes;
/// otherwise the two must not overlap. An argument that only the root needs is ignored elsewhere,
/// and may be `{}`. Lists and counts are copied, so only the elements have to outlast the call.
///
/// A call that is refused before it starts throws InvalidArgument, or DeviceError for a GPU that
/// cannot be used, in any form. It sends and writes nothing, but a collective still counts: if
/// it was not refused on all ranks, the next collective is a MismatchError. A failure after the
/// start leaves the output unspecified, reaches the other ranks, and fails every further call. But
/// a send or receive fails alone if its peer has gone, or if it times out before its other end has
/// been started, unless it is enqueued.
template <class Result>
class GLOO_ROCM_API Calls {
 public:
  /// The sender of a message, or the Work that knows it.
  using Receipt = std::conditional_t<std::is_void_v<Result>, int, Result>;

  /// The communicator that a split makes, or the Work that hands it over.
  using Part = std::conditional_t<std::is_void_v<Result>, Communicator, Result>;

  /// Replaces `data` with the element-wise reduction of all ranks' data. All get the same bits.
  Result allreduce(const Buffer& data, const Reduction& op = {}, const CallOptions& options = {});
  Result allreduce(const ConstBuffer& input, const Buffer& output, const Reduction& op = {},
                   const CallOptions& options = {});

  /// Replaces `data` with the data of rank `root`. Only the root needs an `input`.
  Result broadcast(const Buffer& data, int root, const CallOptions& options = {});
  Result broadcast(const ConstBuffer& input, const Buffer& output, int root,
                   const CallOptions& options = {});

  /// An allreduce whose result only `root` gets. The other ranks' `data` stays as it is.
  Result reduce(const Buffer& data, int root, const Reduction& op = {},
                const CallOptions& options = {});
  Result reduce(const ConstBuffer& input, const Buffer& output, int root, const Reduction& op = {},
                const CallOptions& options = {});

  /// Ends once all ranks have started it.
  Result barrier(const CallOptions& options = {});

  // In the calls below, a buffer with a share for each rank holds them in rank order, and is size()
  // times as long as a share. In the forms that end in v, shares may differ in size, may be empty,
  // and need not be adjacent. A rank's single share may be its own place among the others.

  /// Gives every rank the `input` of all.
  Result allgather(const ConstBuffer& input, const Buffer& output, const CallOptions& options = {});
  Result allgatherv(const ConstBuffer& input, const Shares& output,
                    const CallOptions& options = {});

  /// Gives rank r the reduction of share r of all ranks' `input`.
  Result reduce_scatter(const ConstBuffer& input, const Buffer& output, const Reduction& op = {},
                        const CallOptions& options = {});
  Result reduce_scatterv(const ConstShares& input, const Buffer& output, const Reduction& op = {},
                         const CallOptions& options = {});

  /// Sends share r of `input` to rank r, and receives share r of `output` from it. The two may be
  /// the same shares.
  Result all_to_all(const ConstBuffer& input, const Buffer& output,
                    const CallOptions& options = {});
  Result all_to_allv(const ConstShares& input, const Shares& output,
                     const CallOptions& options = {});

  /// Gives `root` the `input` of all. Only the root needs an `output`.
  Result gather(const ConstBuffer& input, const Buffer& output, int root,
                const CallOptions& options = {});
  Result gatherv(const ConstBuffer& input, const Shares& output, int root,
                 const CallOptions& options = {});

  /// Gives rank r share r of the root's `input`. Only the root needs an `input`.
  Result scatter(const ConstBuffer& input, const Buffer& output, int root,
                 const CallOptions& options = {});
  Result scatterv(const ConstShares& input, const Buffer& output, int root,
                  const CallOptions& options = {});

  /// One call on each of `tensors`, in place, but with small tensors packed so that they travel
  /// together. They may differ in type, and must all be on the host or on one GPU.
  Result allreduce_fused(std::span<const Buffer> tensors, const Reduction& op = {},
                         const CallOptions& options = {});
  Result broadcast_fused(std::span<const Buffer> tensors, int root,
                         const CallOptions& options = {});

  /// For a rank that has a copy of the data on each of several GPUs, or several on the host. Every
  /// replica gets the reduction of all ranks' replicas, or the root's first replica. Ranks may have
  /// different numbers of them, from 1 to 64, except in an average.
  Result allreduce_replicas(std::span<const Buffer> replicas, const Reduction& op = {},
                            const CallOptions& options = {});
  Result broadcast_replicas(std::span<const Buffer> replicas, int root,
                            const CallOptions& options = {});

  /// Gives each rank a new communicator of the ranks with the same `color`, which is not negative,
  /// ordered by `key` and then by their rank here. It has the parent's settings, needs no store,
  /// and may outlive the parent. With kNoColor, a rank gets a communicator that converts to false.
  /// If any rank cannot make its communicator, the split fails on all ranks; unlike other failures,
  /// that leaves the parent usable. It cannot be enqueued.
  Part split(int color, int key = 0, const CallOptions& options = {});

  /// Sends a message to any rank, this one included. Messages with one `peer` and `tag` arrive in
  /// order. Collectives do not hold them up, nor do other tags, short of 262,144 unreceived
  /// messages. A send is done when `data` may be reused and this process may exit, which for a
  /// large message may be only once the peer has posted its receive. With the tag 0, an enqueued
  /// message matches only another enqueued message, and its receive must name the peer.
  Result send(const ConstBuffer& data, int peer, std::uint64_t tag = 0,
              const CallOptions& options = {});

  /// Receives the next message with `tag` from `peer`, which may be kAnyRank. It must have as many
  /// bytes as `data`, unless `options.accepts_shorter`; its type and kind of memory may differ. A
  /// receive from any rank fails with a PeerError only once all its possible senders have gone.
  Receipt recv(const Buffer& data, int peer, std::uint64_t tag = 0,
               const CallOptions& options = {});

 protected:
  explicit Calls(detail::CommunicatorImpl* impl) noexcept : impl_(impl) {}

  // A copy would be a handle that owns nothing.
  Calls(const Calls&) = default;
  Calls& operator=(const Calls&) = default;

  /// Throws InvalidArgument if the communicator has been moved from.
  detail::CommunicatorImpl& self() const;

  detail::CommunicatorImpl* impl_;

 private:
  friend class Communicator;
};

}  // namespace gloo_rocm
