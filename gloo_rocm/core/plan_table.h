// A plan as the flat table of 64-bit words that a kernel runs, and that kernel's argument.
//
// Each round is two phases. The first puts what the round sends into the receivers' memory. The
// second waits for what the round receives, and combines it. A phase is a PhaseHeader, its
// Transfers, and then instructions, each an InstructionHeader and its Places. After the rounds come
// the parts that depend on the call: its Reducers and the Extents of uneven shares.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gloo_rocm/core/cancel_token.h"
#include "gloo_rocm/core/queue_memory.h"

namespace gloo_rocm {

struct PhaseHeader {
  std::uint32_t end;  ///< The index of the word after the phase.
  std::uint16_t transfers;
  std::uint16_t is_proxied;  ///< The round has transfers with ranks that are no neighbours.
};

/// A transfer through a window.
struct Transfer {
  std::uint32_t share;  ///< In a pairwise call, the share that it carries.
  std::uint16_t neighbour;
  std::uint16_t is_of_output;
};

struct InstructionHeader {
  /// Such an instruction's places are pairs of a target and a source, all independent. Any other
  /// instruction has a target and then its sources.
  static constexpr std::uint16_t kCopies = UINT16_MAX;

  std::uint32_t places;
  std::uint16_t reducer;
  std::uint16_t sized_by;  ///< The place that has a reduction's size.
};

/// The most places whose addresses a channel keeps in its shared memory.
inline constexpr unsigned kMostStagedPlaces = 66;

/// One block of the plan, somewhere in memory.
struct Place {
  enum class Kind : std::uint16_t {
    input,
    output,
    scratch,
    own_window,
    peer_window,
    from_proxy,
    to_proxy
  };

  std::uint32_t index;  ///< Of the block, the share or the slot.
  Kind kind;
  std::uint16_t neighbour;
};

struct Reducer {
  /// It has one source, and leaves it as it is.
  static constexpr std::uint32_t kCopy = UINT32_MAX;

  std::uint64_t instance;  ///< From reduce/instances.h.
  Scaling scaling;
};

template <class Entry>
inline constexpr unsigned kWordsOf = sizeof(Entry) / sizeof(std::uint64_t);

/// How a call is cut: into slices, each slice into blocks, and each block into a piece per channel.
struct Geometry {
  std::uint64_t slice_bytes = 0;
  std::uint32_t slices = 1;
  std::uint32_t block_bytes = 0;
  std::uint32_t piece_bytes = 0;
  std::uint32_t last_block_bytes = 0;
  std::uint32_t last_piece_bytes = 0;
  std::uint32_t rails = 1;
  std::uint32_t channels_per_rail = 1;
  std::uint32_t lanes = 1;

  /// The slices of the rail that has the most, rounded up to a multiple of the lanes, times the
  /// rounds. Steps of slices that a rail lacks do nothing.
  std::uint32_t steps = 0;

  GLOO_ROCM_KERNEL_INLINE unsigned channels() const { return rails * channels_per_rail; }
};

/// A Side, for device code.
struct SideArguments {
  std::byte* data;
  std::uint64_t bytes;
  std::uint64_t stride;
  std::uint32_t table;  ///< The index of the first Extent's word, or 0 if the shares are even.
};

/// The one parameter of the plan kernel.
struct PlanArguments {
  /// A longer table lies in pinned memory.
  static constexpr unsigned kInlineWords = 112;

  FailureArguments failure;
  QueueState* state;
  std::byte* window;  ///< This rank's own, or null.
  std::byte* scratch;
  std::byte* proxy_buffers;
  std::byte** unstaged;  ///< Room for `most_places` addresses per channel.

  /// A launch runs only while no other does, and only after `turn` - 1 turns have ended. A captured
  /// launch has no turn. With `only_waits` it ends as soon as its turn has come.
  std::uint32_t id;
  std::uint32_t turn;
  std::uint8_t is_captured;
  std::uint8_t only_waits;
  std::uint8_t may_end_silently;  ///< If its turn is among QueueControl::followed_turns.
  std::uint8_t resumes;           ///< It yields, and has been launched before.
  std::uint8_t starts_call;       ///< A fused or a replica call has several launches.
  std::uint8_t needs_proxy;
  std::uint8_t may_put_first;  ///< The plan is one round, all of it through the proxy.
  std::uint8_t has_shares;
  std::uint8_t is_pairwise;
  Alignment alignment;  ///< Of the caller's buffers. All other memory is aligned.

  /// The kernel adds the count of the calls so far to the sequence number.
  LabelWords label;
  std::uint64_t last_label_word_if_empty;  ///< For a pairwise call: see CallHeader::with_share().
  std::uint32_t element_shift;             ///< The logarithm of the size of an element.
  detail::Float8Format format;

  std::uint32_t self;  ///< This rank's number among its neighbours.
  std::uint32_t neighbours;
  std::uint32_t slots;
  std::uint32_t slot_bytes;
  std::uint32_t scratch_lane_bytes;  ///< For one lane of one channel.
  std::uint32_t most_places;

  Geometry geometry;
  KernelSegment segment;
  SideArguments input;
  SideArguments output;

  /// A failure fills the first `poisoned_blocks` blocks of each slice of the output, but this one.
  std::uint32_t poisoned_blocks;
  std::uint32_t spared_block;

  CancelToken cancel_token;  ///< Only for a kernel that yields.

  std::uint32_t end_of_rounds;
  const std::uint64_t* far_table;
  std::uint64_t table[kInlineWords];
};

}  // namespace gloo_rocm
