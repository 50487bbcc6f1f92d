// Collectives and messages that bring their own data, and know what must come of it.
#pragma once

#include <array>
#include <cstdint>

#include "tests/rccl/test_rank.h"

namespace gloo_rocm {

enum class Function : std::uint8_t {
  allreduce,
  reduce,
  reduce_scatter,
  broadcast,
  allgather,
  gather,
  scatter,
  all_to_all
};

inline constexpr std::array kReductions{Function::allreduce, Function::reduce,
                                        Function::reduce_scatter};
inline constexpr std::array kCollectives{
    Function::allreduce, Function::reduce, Function::reduce_scatter, Function::broadcast,
    Function::allgather, Function::gather, Function::scatter,        Function::all_to_all};

/// All ranks of a call give the same, but for a created operator and the stream.
struct Shape {
  Function function = Function::allreduce;
  std::size_t count = 257;  ///< Of one share.
  ncclDataType_t type = ncclFloat32;
  ncclRedOp_t op = ncclSum;  ///< A created operator must have the factor_of() its rank.
  int root = 0;
  bool is_in_place = false;  ///< If not, a buffer that the rank does not need is null.
  int seed = 0;
  int stream = 0;
};

/// One element, which differs between neighbouring ranks and seeds.
Bytes factor_of(ncclDataType_t type, int rank, int seed);

class CheckedCollective {
 public:
  /// Queues the upload of the input. A null `comm` stands for the rank's first.
  CheckedCollective(TestRank& self, const Shape& shape, ncclComm_t comm = nullptr);

  /// Queues the upload of other data, for a replay.
  void reload(int seed);

  ncclResult_t start() const;

  /// Waits for the stream. The output must be right, and all bytes around it as they were.
  void check() const;

  /// Waits for the stream. No byte must have changed.
  void expect_untouched() const;

 private:
  void load_input();
  Bytes period_of(int rank, int share) const;
  Bytes reduced_period(int share) const;
  Bytes output_period(int share) const;

  Shape shape_;
  ncclComm_t comm_;
  int rank_;
  int size_;
  std::size_t share_bytes_;
  int input_shares_ = 1;
  int output_shares_ = 1;
  std::size_t input_at_;
  std::size_t output_at_;
  Array memory_{};
  Bytes before_;
};

/// Makes one call, and checks it.
void run_checked(TestRank& self, const Shape& shape = {}, ncclComm_t comm = nullptr);

/// Both ends of a rank's traffic: it sends to `to`, and receives from `from`. The data depends on
/// the sender, the receiver and the seed. The ranks' numbers are those of their first communicator.
class CheckedMessages {
 public:
  CheckedMessages(TestRank& self, int to, int from, std::size_t bytes, int seed = 0,
                  ncclComm_t comm = nullptr, int stream = 0);

  void reload(int seed);
  ncclResult_t send() const;
  ncclResult_t recv() const;

  /// Waits for the stream, and checks what has been received.
  void check() const;

 private:
  Bytes data(int sender, int receiver) const;

  ncclComm_t comm_;
  int rank_;
  int to_;
  int from_;
  int seed_;
  std::size_t bytes_;
  Array outgoing_;
  Array incoming_;
};

}  // namespace gloo_rocm
