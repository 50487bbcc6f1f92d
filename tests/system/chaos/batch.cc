#include "tests/system/chaos/batch.h"

#include <exception>
#include <type_traits>
#include <utility>

namespace gloo_rocm::chaos {
namespace {

constexpr std::uint32_t kReclaimed = 0xdeadbeef;

// Mostly small, and now and then more than a link's buffers hold.
std::size_t draw_count(std::mt19937_64& generator) {
  const std::uint64_t scale = generator() % 8;
  return 1 + (generator() % (scale == 0 ? 300'000 : scale < 3 ? 20'000 : 100));
}

// The inputs of one call: each rank has a block for each rank, and no two are alike.
struct Blocks {
  int ranks;
  std::size_t count;
  std::uint32_t salt;

  // Small enough that no sum overflows.
  std::uint32_t at(std::uint32_t from, std::uint32_t to, std::size_t index) const {
    const auto i = static_cast<std::uint32_t>(index);
    return ((salt + i) * 2654435761U * ((2 * ((from * 16) + to)) + 1)) >> 8U;
  }
  Values one(int from, int to) const {
    Values values(count);
    for (std::size_t i = 0; i < count; ++i) values[i] = at(from, to, i);
    return values;
  }
  Values sum(int to) const {
    Values values(count);
    for (int from = 0; from < ranks; ++from) {
      for (std::size_t i = 0; i < count; ++i) values[i] += at(from, to, i);
    }
    return values;
  }
  Values all_from(int from) const {
    return joined([&](int to) { return one(from, to); });
  }
  Values all_to(int to) const {
    return joined([&](int from) { return one(from, to); });
  }
  Values joined(const auto& block_of) const {
    Values values;
    for (int rank = 0; rank < ranks; ++rank) {
      const Values block = block_of(rank);
      values.insert(values.end(), block.begin(), block.end());
    }
    return values;
  }
};

}  // namespace

Batch::CheckedCall::CheckedCall(std::string call, Values given, Values wanted, Memory memory)
    : name(std::move(call)),
      expected(std::move(wanted)),
      input(std::move(given), memory),
      output(Values(expected.size()), memory) {}

template <class Result>
void Batch::start(Communicator& comm, Calls<Result>& calls, std::mt19937_64& generator) {
  const int self = comm.rank();
  const int size = comm.size();
  const int root = static_cast<int>(generator() % size);
  const Blocks blocks{size, draw_count(generator), static_cast<std::uint32_t>(generator())};
  const auto at_root = [&](const Values& values) { return self == root ? values : Values(); };

  const auto attempt = [&](const char* name, Values input, const Values& expected, auto call) {
    CheckedCall& checked = calls_.emplace_back(name, std::move(input), expected, memory_);
    const ConstBuffer in = checked.input.buffer();
    const Buffer out = checked.output.buffer();
    if constexpr (std::is_void_v<Result>) {
      call(in, out);
      checked.work = Work();
    } else {
      checked.work = call(in, out);
    }
  };

  switch (generator() % 11) {
    case 0:
      return attempt("allreduce", blocks.one(self, 0), blocks.sum(0),
                     [&](auto in, auto out) { return calls.allreduce(in, out); });
    case 1:
      return attempt("broadcast", at_root(blocks.one(root, 0)), blocks.one(root, 0),
                     [&](auto in, auto out) { return calls.broadcast(in, out, root); });
    case 2:
      return attempt("reduce", blocks.one(self, 0), at_root(blocks.sum(0)),
                     [&](auto in, auto out) { return calls.reduce(in, out, root); });
    case 3:
      return attempt("allgather", blocks.one(self, 0), blocks.all_to(0),
                     [&](auto in, auto out) { return calls.allgather(in, out); });
    case 4:
      return attempt("reduce_scatter", blocks.all_from(self), blocks.sum(self),
                     [&](auto in, auto out) { return calls.reduce_scatter(in, out); });
    case 5:
      return attempt("all_to_all", blocks.all_from(self), blocks.all_to(self),
                     [&](auto in, auto out) { return calls.all_to_all(in, out); });
    case 6:
      return attempt("gather", blocks.one(self, 0), at_root(blocks.all_to(0)),
                     [&](auto in, auto out) { return calls.gather(in, out, root); });
    case 7:
      return attempt("scatter", at_root(blocks.all_from(root)), blocks.one(root, self),
                     [&](auto in, auto out) { return calls.scatter(in, out, root); });
    case 8: return attempt("barrier", {}, {}, [&](auto, auto) { return calls.barrier(); });
    default: {
      // Each rank sends to the one that is `root` places on.
      const int to = (self + root) % size;
      const int from = (self + size - root) % size;
      const int source = generator() % 4 == 0 ? kAnyRank : from;
      const std::uint64_t tag = generator();
      return attempt("message", blocks.one(self, to), blocks.one(from, self),
                     [&](auto in, auto out) {
                       sends_.push_back(comm.async().send(in, to, tag));
                       return calls.recv(out, source, tag);
                     });
    }
  }
}

void Batch::run(Communicator& comm, std::uint64_t seed) {
  calls_.clear();
  sends_.clear();
  std::mt19937_64 generator(seed);
  std::mt19937_64 own_choice(seed + comm.rank() + 1);
  std::exception_ptr error;
  const auto note_error = [&error](const auto& action) {
    try {
      action();
    } catch (const Error&) {
      if (!error) error = std::current_exception();
    }
  };

  note_error([&] {
    Calls<Work> async = comm.async();
    for (auto left = 1 + (generator() % 3); left > 0; --left)
      own_choice() % 2 == 0 ? start<void>(comm, comm, generator) : start(comm, async, generator);
  });
  for (const Work& send : sends_) note_error([&] { send.wait(); });

  // A call that ends well must be right even if the next one fails.
  for (CheckedCall& checked : calls_) {
    if (!checked.work) continue;
    note_error([&] {
      checked.work->wait();
      if (checked.output.read() != checked.expected)
        throw WrongResult(checked.name + " of " + std::to_string(checked.expected.size()) +
                          " values");
    });
  }
  if (error) std::rethrow_exception(error);
}

void Batch::reclaim_buffers() {
  for (CheckedCall& checked : calls_) checked.output.fill(kReclaimed);
}

void Batch::check_reclaimed_buffers() {
  for (CheckedCall& checked : calls_) {
    if (checked.output.read() != Values(checked.expected.size(), kReclaimed))
      throw WrongResult(checked.name + " wrote to its output after it had ended");
  }
}

}  // namespace gloo_rocm::chaos
