// One premultiplied sum or wrapping average with known inputs, for host and device tests alike.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <random>
#include <vector>

#include "support/names.h"
#include "support/text.h"
#include "tests/gloo_rocm/scenario.h"

namespace gloo_rocm {

struct ScaledCase {
  Form form = Form::premultiplied;  ///< Or `wrapping`.
  Collective collective = Collective::allreduce;
  DataType type = DataType::int32;
  std::size_t count = 1031;  ///< Of the output.
  bool is_in_place = false;
  std::size_t shift =
      0;  ///< The bytes by which the input is misaligned; the output has twice that.
};

inline constexpr std::array kReducingCollectives{Collective::allreduce, Collective::reduce,
                                                 Collective::reduce_scatter};

/// Each type of `form` with each collective, in place or not and aligned or not in turn.
inline std::vector<ScaledCase> every_scaled_case(Form form) {
  std::vector<ScaledCase> cases;
  for (const DataType type : enumerators<DataType>()) {
    using enum DataType;
    if (type == boolean ||
        (form == Form::premultiplied && (type == complex64 || type == complex128)))
      continue;
    for (const Collective collective : kReducingCollectives) {
      const std::size_t turn = cases.size();
      cases.push_back({form, collective, type, 67, turn % 2 == 0, turn % 4 / 2 * (1 + turn % 5)});
    }
  }
  for (const Collective collective : kReducingCollectives) {
    for (const std::size_t count : {0, 1})
      cases.push_back({form, collective, DataType::int16, count});
  }
  return cases;
}

/// Each collective, with an input of about `bytes`.
inline std::vector<ScaledCase> large_scaled_cases(Form form, int size, std::size_t bytes) {
  const std::size_t count = bytes / sizeof(std::int64_t) + 3;
  return {{form, Collective::allreduce, DataType::int64, count},
          {form, Collective::reduce, DataType::int64, count, /*is_in_place=*/true},
          {form, Collective::reduce_scatter, DataType::int64, count / size, /*is_in_place=*/true}};
}

/// One rank's part. A sum of floats must be in rank order.
class ScaledCall {
 public:
  ScaledCall(const ScaledCase& what, const Communicator& comm,
             const Upload& upload = in_host_memory)
      : what_(what), rank_(comm.rank()), size_(comm.size()), root_(size_ / 2) {
    const reference::Bytes own = own_input(has_shares() ? size_ : 1);
    before_.resize(kMargin + what.shift + own.size(), std::byte{0xa5});
    std::ranges::copy(own, before_.begin() + static_cast<std::ptrdiff_t>(kMargin + what.shift));
    output_at_ = what.is_in_place
                     ? kMargin + what.shift + (has_shares() ? rank_ * output_bytes() : 0)
                     : (before_.size() / kMargin + 2) * kMargin + 2 * what.shift;
    before_.resize(std::max(before_.size(), output_at_ + output_bytes()) + kMargin,
                   std::byte{0xa5});
    memory_ = upload(before_);
  }

  /// It differs between ranks and between rounds. Products of floats round, and of integers wrap.
  static reference::Bytes factor_of(DataType type, int rank, int round = 0) {
    const int number = 3 - 5 * (rank + 2 * round);
    const double real = 0.11 * number;
    const auto bytes = [type](auto value) {
      reference::Bytes first(size_of(type));
      std::memcpy(first.data(), &value, first.size());
      return first;
    };
    if (is_integer(type)) return bytes(std::int64_t{number});
    if (type == DataType::float64) return bytes(real);
    if (type == DataType::float32) return bytes(static_cast<float>(real));
    return bytes(reference::encode(type, static_cast<float>(real)));
  }

  /// The factor is a temporary, since the reduction must copy it.
  Reduction reduction() const {
    if (what_.form == Form::wrapping) return Reduction::wrapping_average();
    return Reduction::premultiplied_sum({factor_of(what_.type, rank_).data(), 1, what_.type});
  }

  Buffer output() const { return memory_->view(output_at_, what_.count, what_.type); }

  template <class Result>
  Result make(Calls<Result>& calls, const Reduction& op, const CallOptions& options = {}) const {
    const Buffer input =
        memory_->view(kMargin + what_.shift, what_.count * (has_shares() ? size_ : 1), what_.type);
    if (has_shares()) return calls.reduce_scatter(input, output(), op, options);
    if (what_.collective == Collective::reduce)
      return calls.reduce(input, output(), root_, op, options);
    return calls.allreduce(input, output(), op, options);
  }

  void run(Communicator& comm) const { make(comm, reduction()); }

  Work start(Communicator& comm, const CallOptions& options = {}) const {
    Calls<Work> calls = comm.async();
    return make(calls, reduction(), options);
  }

  void enqueue(Communicator& comm, const Reduction& op) const {
    Calls<Enqueued> calls = comm.enqueue();
    make(calls, op);
  }

  reference::Bytes read_output() const {
    const reference::Bytes all = memory_->read();
    return {&all[output_at_], &all[output_at_ + output_bytes()]};
  }

  /// Checks every byte in and around the buffers, for the factors of this round.
  void check(int round = 0) const {
    reference::Bytes expected = before_;
    if (what_.collective != Collective::reduce || rank_ == root_)
      std::ranges::copy(result(round), &expected[output_at_]);
    EXPECT_TRUE(reference::same_elements(DataType::uint8, memory_->read(), expected))
        << concat(name_of(what_.collective), " of ", name_of(what_.type), " x ", what_.count,
                  what_.is_in_place ? " in place" : "", ", shifted by ", what_.shift, ", on rank ",
                  rank_, " of ", size_, ", with the output at ", output_at_);
  }

 private:
  static constexpr std::size_t kMargin = 64;

  // A share repeats after this many elements, which keeps the reference cheap. It is prime.
  static constexpr std::size_t kPeriod = 1021;

  static bool is_signed(DataType type) { return name_of(type).starts_with("int"); }
  static bool is_integer(DataType type) {
    return is_signed(type) || name_of(type).starts_with("uint");
  }

  static reference::Bytes repeat(const reference::Bytes& period, std::size_t bytes) {
    reference::Bytes whole(bytes);
    for (std::size_t at = 0; at < bytes; at += period.size())
      std::memcpy(&whole[at], period.data(), std::min(period.size(), bytes - at));
    return whole;
  }

  bool has_shares() const { return what_.collective == Collective::reduce_scatter; }
  std::size_t output_bytes() const { return what_.count * size_of(what_.type); }

  // Integers have random bits, so half of the sums wrap, and half of the signed sums are negative.
  reference::Bytes period_of(int rank, int share) const {
    const std::size_t count = std::min(what_.count, kPeriod);
    const int seed = rank * size_ + share;
    if (!is_integer(what_.type)) return reference::random_elements(what_.type, count, seed);
    std::mt19937 random(seed);
    reference::Bytes bytes(count * size_of(what_.type));
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
    return bytes;
  }

  reference::Bytes own_input(int shares) const {
    reference::Bytes all;
    for (int share = 0; share < shares; ++share) {
      const reference::Bytes bytes = repeat(period_of(rank_, share), output_bytes());
      all.insert(all.end(), bytes.begin(), bytes.end());
    }
    return all;
  }

  reference::Bytes divided(reference::Bytes sums) const {
    const std::size_t bytes = size_of(what_.type);
    const std::size_t unused_bits = 64 - 8 * bytes;
    for (std::size_t at = 0; at < sums.size(); at += bytes) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, &sums[at], bytes);
      const std::int64_t with_sign = static_cast<std::int64_t>(bits << unused_bits) >> unused_bits;
      bits = is_signed(what_.type) ? static_cast<std::uint64_t>(with_sign / size_) : bits / size_;
      std::memcpy(&sums[at], &bits, bytes);
    }
    return sums;
  }

  reference::Bytes result(int round) const {
    const DataType type = what_.type;
    std::vector<reference::Bytes> terms;
    for (int rank = 0; rank < size_; ++rank) {
      reference::Bytes& term = terms.emplace_back(period_of(rank, has_shares() ? rank_ : 0));
      if (what_.form == Form::wrapping) continue;
      term = reference::reduce(type, ReduceOp::product,
                               {term, repeat(factor_of(type, rank, round), term.size())});
    }
    const bool is_average = what_.form == Form::wrapping && !is_integer(type);
    const reference::Bytes reduced =
        reference::reduce(type, is_average ? ReduceOp::average : ReduceOp::sum, terms);
    return repeat(what_.form == Form::wrapping && !is_average ? divided(reduced) : reduced,
                  output_bytes());
  }

  ScaledCase what_;
  int rank_;
  int size_;
  int root_;
  reference::Bytes before_;
  std::size_t output_at_ = 0;
  std::unique_ptr<TestMemory> memory_;
};

}  // namespace gloo_rocm
