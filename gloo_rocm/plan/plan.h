// An algorithm as data: what one rank sends, receives and combines, round by round.
//
// A plan knows no pointers and no byte counts. The executor cuts a call into slices, cuts each
// slice into the plan's number of blocks, and runs the plan once per slice. In a collective that
// has a share for each rank, block r is a piece of rank r's share.
#pragma once

#include <cstdint>
#include <vector>

namespace gloo_rocm {

/// A group of `size` ranks, as the member `rank` sees it.
struct Group {
  int rank = 0;
  int size = 1;

  /// (rank + distance) modulo size. `distance` must be at least -size.
  int at(int distance) const { return (rank + distance + size) % size; }

  /// All other ranks, starting with the next, so that ranks do not all address one peer first.
  std::vector<int> others() const;
};

/// Each of `ranks` once, in ascending order.
std::vector<int> distinct_ranks(std::vector<int> ranks);

/// A run of consecutive blocks of a slice. Shares need not be adjacent, so in a collective with
/// shares the count is 1.
struct Blocks {
  int first = 0;
  int count = 1;
};

/// Input and output may be the same memory. Scratch is a row of slots, each one block long.
enum class Area : std::uint8_t { input, output, scratch };

struct Operand {
  Area area = Area::input;
  Blocks blocks;  ///< In scratch: the blocks whose size the operand has.
  int slot = 0;   ///< In scratch: the first slot.

  /// A bundle is a run of slots that holds arbitrary blocks side by side, so that they travel as
  /// one transfer. All blocks must then be equally long.
  bool is_bundle = false;

  /// The size in blocks.
  int width() const { return blocks.count; }
};

inline Operand input(Blocks blocks = {}) {
  return {Area::input, blocks};
}
inline Operand output(Blocks blocks = {}) {
  return {Area::output, blocks};
}
inline Operand scratch(int slot, Blocks blocks = {}) {
  return {Area::scratch, blocks, slot};
}
inline Operand bundle(int slot, int count = 1) {
  return {Area::scratch, {0, count}, slot, /*is_bundle=*/true};
}

struct Send {
  std::vector<int> peers;
  Operand source;
};

struct Receive {
  int peer = 0;
  Operand target;

  /// Only this round's combines read the target, so a link may lend its own buffer instead of
  /// copying (a zero-copy receive).
  bool borrows = false;
};

/// target = sources[0] op sources[1] op ..., in one pass, rounded once. One source is a copy.
struct Combine {
  Operand target;
  std::vector<Operand> sources;

  /// The sources hold all inputs between them, so an average or a scaled sum is scaled here.
  bool is_last = false;

  /// How many inputs each source stands for, in plans that scale partial sums into range.
  std::vector<int> inputs{};
};

/// The transfers run together, with at most one each way per peer. The combines follow, in order.
struct Round {
  int number = 0;  ///< A send and its receive are in rounds of the same number.
  std::vector<Send> sends{};
  std::vector<Receive> receives{};
  std::vector<Combine> combines{};
};

/// What the tile size depends on. All ranks' plans have the same shape, so that they cut alike.
struct Shape {
  int blocks = 1;  ///< Per slice.

  /// The most blocks that any rank sends or receives in a round, or has in scratch.
  int width = 1;

  /// Whether blocks differ in the order of their reduction, so that the cut affects the result.
  bool is_order_per_block = false;

  /// Whether a buffer's last blocks overlap rather than being short, so that bundles can hold them.
  /// Such a plan names single blocks only, and reads all of its input before it writes.
  bool has_equal_blocks = false;

  bool operator==(const Shape&) const = default;
};

struct Plan {
  Shape shape;
  std::vector<Round> rounds;  ///< Only the rounds in which this rank has work.

  /// The ranks that the plan sends to or receives from, in ascending order.
  std::vector<int> peers() const;
};

/// Writes a plan from its first round to its last.
class PlanBuilder {
 public:
  /// The algorithm assigns the first `own_slots` slots of scratch itself. borrow() uses the rest.
  explicit PlanBuilder(Shape shape, int own_slots = 0)
      : plan_{shape, {}}, own_slots_(own_slots), next_slot_(own_slots) {}

  void send(std::vector<int> peers, Operand source);
  void receive(int peer, Operand target) { round_.receives.push_back({peer, target}); }

  /// Receives the peer's version of `like` for a combine of this round, and says where it is.
  Operand borrow(int peer, Operand like = {});

  void copy(Operand target, Operand source) { combine(target, {source}); }

  /// Combines operands of which some may be partial results.
  void combine(Operand target, std::vector<Operand> sources, bool is_last = false,
               std::vector<int> inputs = {});

  /// Combines the inputs of all ranks.
  void reduce(Operand target, std::vector<Operand> inputs);

  /// Ends the current round, and makes `round` the current round.
  void add(Round round);

  /// Ends the current round, and skips `count - 1` more rounds.
  void next_round(int count = 1) { go_to_round(round_.number + count); }

  /// Ends the current round, unless it has that number.
  void go_to_round(int number);

  Plan finish();

 private:
  Plan plan_;
  Round round_;
  int own_slots_;
  int next_slot_;
};

}  // namespace gloo_rocm
