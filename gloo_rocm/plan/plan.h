// An algorithm as data: what one rank sends, receives and combines, round by round.
//
// A plan knows no pointers and no byte counts. The executor cuts the caller's buffer into slices,
// cuts each slice into the plan's number of blocks, and runs the plan once per slice.
#pragma once

#include <cstdint>
#include <vector>

namespace gloo_rocm {

/// The ranks that run a plan, as one of them sees it.
struct Group {
  int rank = 0;
  int size = 1;

  /// The rank `distance` places on, around the circle. The distance is at least -size.
  int at(int distance) const { return (rank + distance + size) % size; }

  /// All other ranks, starting with the next, so that ranks do not all address one peer first.
  std::vector<int> others() const;
};

/// A run of consecutive blocks of a slice.
struct Blocks {
  int first = 0;
  int count = 1;
};

/// Input and output may be the same memory. Scratch is a row of slots, each one block long.
enum class Area : std::uint8_t { input, output, scratch };

struct Operand {
  Area area = Area::input;
  Blocks blocks;   ///< Which blocks these are or, in scratch, stand for.
  int slot = 0;    ///< In scratch: where they start.
  int copies = 1;  ///< In the scratch of a one-block plan: how many lie side by side.

  /// The size in blocks.
  int width() const { return blocks.count * copies; }
};

inline Operand input(Blocks blocks = {}) {
  return {Area::input, blocks};
}
inline Operand output(Blocks blocks = {}) {
  return {Area::output, blocks};
}
inline Operand scratch(int slot, int copies = 1) {
  return {Area::scratch, {}, slot, copies};
}

struct Send {
  std::vector<int> peers;
  Operand source;
};

struct Receive {
  int peer = 0;
  Operand target;

  /// Only this round's combines read the target, so a link may lend them its own buffer instead.
  bool borrows = false;
};

/// target = sources[0] op sources[1] op ..., in one pass, rounded once. One source is a copy.
struct Combine {
  Operand target;
  std::vector<Operand> sources;
};

/// The transfers run together, with at most one each way per peer. The combines follow, in order.
struct Round {
  int number = 0;  ///< A send and its receive are in rounds of the same number.
  std::vector<Send> sends;
  std::vector<Receive> receives;
  std::vector<Combine> combines;
};

/// What the tile size depends on. Equal in all ranks' plans, so that they cut alike.
struct Shape {
  int blocks = 1;  ///< Per slice.

  /// The most blocks that any rank sends or receives in a round, or has in scratch.
  int width = 1;

  /// Whether blocks differ in the order of their reduction, so that the cut affects the result.
  bool is_order_per_block = false;
};

struct Plan {
  Shape shape;
  std::vector<Round> rounds;  ///< Only those in which this rank has work.
};

/// Writes a plan from its first round to its last.
class PlanBuilder {
 public:
  explicit PlanBuilder(Shape shape) : plan_{shape, {}} {}

  void send(std::vector<int> peers, Operand source);
  void receive(int peer, Operand target);

  /// Receives the peer's version of `blocks` for a combine of this round, and says where it is.
  Operand borrow(int peer, Blocks blocks = {});

  void combine(Operand target, std::vector<Operand> sources);

  /// Ends this round, and sits out `count - 1` more.
  void next_round(int count = 1);

  Plan finish();

 private:
  Plan plan_;
  Round round_;
  int borrowed_slots_ = 0;
};

}  // namespace gloo_rocm
