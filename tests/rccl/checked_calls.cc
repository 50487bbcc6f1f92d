#include "tests/rccl/checked_calls.h"

#include <algorithm>
#include <cstring>

#include "support/text.h"

namespace gloo_rocm {
namespace {

constexpr std::size_t kGuardBytes = 64;

// Large shares repeat, so that the reference has little to do.
constexpr std::size_t kPeriod = 509;

DataType data_type(ncclDataType_t type) {
  using enum DataType;
  const bool is_fnuz = platform::has_fnuz();
  const std::array types{int8,
                         uint8,
                         int32,
                         uint32,
                         int64,
                         uint64,
                         float16,
                         float32,
                         float64,
                         bfloat16,
                         is_fnuz ? float8_e4m3_fnuz : float8_e4m3,
                         is_fnuz ? float8_e5m2_fnuz : float8_e5m2};
  return types.at(type);
}

bool is_integer_type(ncclDataType_t type) {
  return type <= ncclUint64;
}

template <class T>
Bytes bytes_of_value(T value, std::size_t size = sizeof(T)) {
  Bytes bytes(size);
  std::memcpy(bytes.data(), &value, size);
  return bytes;
}

}  // namespace

Bytes factor_of(ncclDataType_t type, int rank, int seed) {
  const DataType element = data_type(type);
  const std::int64_t whole = std::array{3, -2, 1, 5, -7}[(rank + seed) % 5];
  if (is_integer_type(type)) return bytes_of_value(whole, size_of(element));
  const double real = 0.3 * static_cast<double>(whole);
  if (type == ncclFloat64) return bytes_of_value(real);
  if (type == ncclFloat32) return bytes_of_value(static_cast<float>(real));
  return bytes_of_value(reference::encode(element, static_cast<float>(real)), size_of(element));
}

// One array holds both buffers, between bytes that no call may touch.
CheckedCollective::CheckedCollective(TestRank& self, const Shape& shape, ncclComm_t comm)
    : shape_(shape),
      comm_(comm != nullptr ? comm : self.comm()),
      rank_(rank_in(comm_)),
      size_(size_of(comm_)),
      share_bytes_(shape.count * size_of(data_type(shape.type))),
      input_at_(kGuardBytes),
      output_at_(kGuardBytes) {
  using enum Function;
  const Function function = shape.function;
  if (function == reduce_scatter || function == scatter || function == all_to_all)
    input_shares_ = size_;
  if (function == allgather || function == gather || function == all_to_all) output_shares_ = size_;
  if (!shape.is_in_place) {
    output_at_ += input_shares_ * share_bytes_ + kGuardBytes;
  } else if (input_shares_ != output_shares_) {
    (input_shares_ < output_shares_ ? input_at_ : output_at_) += rank_ * share_bytes_;
  }
  const std::size_t end = std::max(input_at_ + input_shares_ * share_bytes_,
                                   output_at_ + output_shares_ * share_bytes_);
  if (rank_ != shape.root && (function == broadcast || function == scatter)) input_shares_ = 0;
  if (rank_ != shape.root && (function == reduce || function == gather)) output_shares_ = 0;
  before_ = pattern(end + kGuardBytes, -1);
  load_input();
  memory_ = self.upload(before_, shape.stream);
}

ncclResult_t CheckedCollective::start() const {
  const auto& [function, count, type, op, root, is_in_place, seed, stream_index] = shape_;
  const void* in = input_shares_ > 0 || is_in_place ? memory_.data + input_at_ : nullptr;
  void* out = output_shares_ > 0 || is_in_place ? memory_.data + output_at_ : nullptr;
  platform::Stream stream = memory_.stream;
  switch (function) {
    case Function::allreduce: return ncclAllReduce(in, out, count, type, op, comm_, stream);
    case Function::reduce: return ncclReduce(in, out, count, type, op, root, comm_, stream);
    case Function::reduce_scatter:
      return ncclReduceScatter(in, out, count, type, op, comm_, stream);
    case Function::broadcast: return ncclBroadcast(in, out, count, type, root, comm_, stream);
    case Function::allgather: return ncclAllGather(in, out, count, type, comm_, stream);
    case Function::gather: return ncclGather(in, out, count, type, root, comm_, stream);
    case Function::scatter: return ncclScatter(in, out, count, type, root, comm_, stream);
    case Function::all_to_all: return ncclAlltoAll(in, out, count, type, comm_, stream);
  }
  return ncclInternalError;
}

void CheckedCollective::check() const {
  Bytes expected = before_;
  for (int share = 0; share < output_shares_; ++share) {
    const Bytes bytes = repeated(output_period(share), share_bytes_);
    std::copy(bytes.begin(), bytes.end(), &expected[output_at_ + share * share_bytes_]);
  }
  const DataType type = data_type(shape_.type);
  EXPECT_TRUE(reference::same_elements(type, memory_.read(), expected)) << concat(
      "rank ", rank_, " of ", size_, ", function ", static_cast<int>(shape_.function), ", count ",
      shape_.count, ", type ", static_cast<int>(shape_.type), ", operator ",
      static_cast<int>(shape_.op), ", seed ", shape_.seed, shape_.is_in_place ? ", in place" : "",
      "; the output starts at element ", output_at_ / size_of(type));
  EXPECT_OK(async_error(comm_));
}

void CheckedCollective::expect_untouched() const {
  EXPECT_TRUE(reference::same_elements(DataType::uint8, memory_.read(), before_));
}

Bytes CheckedCollective::period_of(int rank, int share) const {
  return reference::random_elements(data_type(shape_.type), std::min(shape_.count, kPeriod),
                                    (shape_.seed * size_ + rank) * size_ + share);
}

Bytes CheckedCollective::reduced_period(int share) const {
  const DataType type = data_type(shape_.type);
  std::vector<Bytes> inputs(size_);
  for (int rank = 0; rank < size_; ++rank) {
    Bytes& input = inputs[rank] = period_of(rank, share);
    if (shape_.op < ncclNumOps) continue;
    const Bytes factors = repeated(factor_of(shape_.type, rank, shape_.seed), input.size());
    input = reference::reduce(type, ReduceOp::product, {input, factors});
  }
  if (shape_.op == ncclAvg && is_integer_type(shape_.type)) {
    const Bytes wrapped = reference::reduce(type, ReduceOp::sum, inputs);
    return reference::combine(type, ReduceOp::average, {wrapped}, size_, 1);
  }
  using enum ReduceOp;
  const std::array ops{sum, product, max, min, average};
  return reference::reduce(type, shape_.op < ncclNumOps ? ops.at(shape_.op) : sum, inputs);
}

Bytes CheckedCollective::output_period(int share) const {
  switch (shape_.function) {
    case Function::allreduce:
    case Function::reduce: return reduced_period(0);
    case Function::reduce_scatter: return reduced_period(rank_);
    case Function::broadcast: return period_of(shape_.root, 0);
    case Function::allgather:
    case Function::gather: return period_of(share, 0);
    case Function::scatter: return period_of(shape_.root, rank_);
    case Function::all_to_all: return period_of(share, rank_);
  }
  return {};
}

void CheckedCollective::load_input() {
  for (int share = 0; share < input_shares_; ++share) {
    const Bytes bytes = repeated(period_of(rank_, share), share_bytes_);
    std::copy(bytes.begin(), bytes.end(), &before_[input_at_ + share * share_bytes_]);
  }
}

void CheckedCollective::reload(int seed) {
  shape_.seed = seed;
  load_input();
  memory_.write(before_);
}

void run_checked(TestRank& self, const Shape& shape, ncclComm_t comm) {
  const CheckedCollective call(self, shape, comm);
  ASSERT_OK(call.start());
  call.check();
}

CheckedMessages::CheckedMessages(TestRank& self, int to, int from, std::size_t bytes, int seed,
                                 ncclComm_t comm, int stream)
    : comm_(comm != nullptr ? comm : self.comm()),
      rank_(self.rank()),
      to_(to),
      from_(from),
      seed_(seed),
      bytes_(bytes),
      outgoing_(self.upload(data(rank_, to), stream)),
      incoming_(self.upload(pattern(bytes, -1), stream)) {}

void CheckedMessages::reload(int seed) {
  seed_ = seed;
  outgoing_.write(data(rank_, to_));
}

ncclResult_t CheckedMessages::send() const {
  return ncclSend(outgoing_.data, bytes_, ncclUint8, to_, comm_, outgoing_.stream);
}

ncclResult_t CheckedMessages::recv() const {
  return ncclRecv(incoming_.data, bytes_, ncclUint8, from_, comm_, incoming_.stream);
}

void CheckedMessages::check() const {
  EXPECT_TRUE(reference::same_elements(DataType::uint8, incoming_.read(), data(from_, rank_)))
      << concat(bytes_, " bytes from rank ", from_, " to rank ", rank_, ", seed ", seed_);
  EXPECT_OK(async_error(comm_));
}

Bytes CheckedMessages::data(int sender, int receiver) const {
  return pattern(bytes_, (seed_ * 16 + sender) * 16 + receiver);
}

}  // namespace gloo_rocm
