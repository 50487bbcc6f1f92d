// Every way in which a call is refused before it starts.

#include <array>
#include <source_location>

#include "support/names.h"
#include "support/text.h"
#include "tests/fixtures/ranks.h"
#include "tests/fixtures/throws.h"

namespace gloo_rocm {
namespace {

using namespace std::chrono_literals;
using Floats = std::span<float>;
using Buffers = std::vector<Buffer>;

void refuses(const std::function<void()>& call, const std::string& words,
             std::source_location where = std::source_location::current()) {
  EXPECT_THAT_CALL(call, throws_saying(words)) << "at line " << where.line();
}

// Gives each of two ranks 16 floats. The refused calls must leave them and the group as they were.
void on_two_ranks(const std::function<void(Communicator&, Floats)>& body,
                  const Options& options = {}) {
  run_ranks(2, options, [&](Communicator& comm) {
    std::vector<float> data(16, 1);
    body(comm, data);
    comm.allreduce(std::span(data));
    EXPECT_THAT(data, testing::Each(2));
  });
}

Buffer as_ints(Floats floats) {
  return {floats.data(), floats.size(), DataType::int32};
}

TEST(Arguments, ABadBufferRootOrTimeoutIsNamedAndCostsNothing) {
  on_two_ranks([](Communicator& comm, Floats all) {
    refuses([&] { comm.allreduce({nullptr, 3, DataType::int8}); },
            "allreduce: a buffer of int8 x 3 on the host has a null pointer");
    refuses([&] { comm.async().allreduce({nullptr, 3, DataType::int8}); }, "null pointer");
    refuses([&] { comm.allreduce({all.data(), ~std::uint64_t{0}}); }, "beyond the limit");
    refuses([&] { comm.allreduce({all.data(), 1, DataType{99}}); }, "99 is not a DataType");
    refuses([&] { comm.allreduce(all.first(3), all.last(4)); },
            "float32 x 3 on the host, but the output is float32 x 4");
    refuses([&] { comm.allreduce(as_ints(all.first(4)), all.last(4)); }, "int32 x 4");
    refuses([&] { comm.allreduce(Buffer(all).on_device(), all); }, "on a GPU, but");
    refuses(
        [&] { comm.allreduce(all.first(9), all.last(9)); },
        "the input and the output overlap: they start 28 bytes apart, and have 36 and 36 bytes");
    refuses([&] { comm.allreduce(all, ReduceOp::sum, {.timeout = 0ms}); }, "must be positive");
    refuses([&] { comm.barrier({.timeout = -1ms}); },
            "barrier: the timeout must be positive, not -1 ms");
    refuses([&] { comm.broadcast(all, 2); }, "the root is 2, but the ranks are 0 to 1");
    refuses([&] { comm.broadcast(all, -1); }, "the root is -1");
    refuses([&] { comm.reduce(all, 2); }, "reduce: the root is 2");
    refuses([&] { comm.gather(all, {}, 2); }, "gather: the root is 2");
    refuses([&] { comm.gatherv(all, {}, 2); }, "gatherv: the root is 2");
    refuses([&] { comm.scatter({}, all, 2); }, "scatter: the root is 2");
    refuses([&] { comm.scatterv({}, all, 2); }, "scatterv: the root is 2");
    refuses([&] { comm.broadcast_fused({}, 2); }, "broadcast_fused: the root is 2");
    refuses([&] { comm.broadcast_replicas(Buffers{all}, 2); }, "broadcast_replicas: the root is 2");
  });
}

TEST(Arguments, ARootMustHaveWhatOnlyItNeeds) {
  on_two_ranks([](Communicator& comm, Floats all) {
    const int me = comm.rank();
    refuses([&] { comm.broadcast({}, all, me); }, "the input is uint8 x 0 on the host, but");
    refuses([&] { comm.reduce(all, {}, me); }, "but the output is uint8 x 0");
    refuses([&] { comm.gather(all, {}, me); }, "but the output is uint8 x 0");
    refuses([&] { comm.scatter({}, all, me); }, "the input is uint8 x 0");
    refuses([&] { comm.gatherv(all, {}, me); }, "the output has 0 shares, but there are 2 ranks");
    refuses([&] { comm.scatterv({}, all, me); }, "the input has 0 shares, but there are 2 ranks");
  });
}

TEST(Arguments, SharesMustAddUp) {
  on_two_ranks([](Communicator& comm, Floats all) {
    const Floats own = all.first(2);
    refuses([&] { comm.allgather(own, all.last(5)); },
            "allgather: the output has 5 elements, which 2 ranks cannot share equally");
    refuses([&] { comm.reduce_scatter(all.last(5), own); }, "the input has 5 elements, which");
    refuses([&] { comm.all_to_all(all.first(5), all.last(5)); }, "cannot share equally");
    refuses([&] { comm.all_to_all(all.first(4), all.last(6)); }, "but the output is float32 x 6");
    refuses([&] { comm.allgather(own, all.last(6)); },
            "the input has 2 elements for this rank, but the output has 3");
    refuses([&] { comm.reduce_scatter(all.last(6), own); },
            "the output has 2 elements for this rank, but the input has 3");
    refuses([&] { comm.allgatherv(own, {all.last(6), {2, 2, 2}}); },
            "allgatherv: the output has 3 shares, but there are 2 ranks");
    refuses([&] { comm.allgatherv(own, Buffers{all.last(2)}); }, "has 1 shares");
    refuses([&] { comm.allgatherv(own, {all.last(5), {2, 2}}); },
            "the output has 5 elements, but its counts add up to 4");
    refuses([&] { comm.reduce_scatterv({all.last(4), std::array{5, -1}}, own); },
            "the input has a count of -1");
    refuses([&] { comm.allgatherv(own, {all.last(6), {3, 3}}); }, "has 2 elements for this rank");
    refuses([&] { comm.all_to_allv({all.first(4), {2, 2}}, {all.last(6), {3, 3}}); },
            "the input has 2 elements for this rank, but the output has 3");
    refuses([&] { comm.all_to_allv(Buffers{own, as_ints(own)}, {all.last(4), {2, 2}}); },
            "the input is float32 x 2 on the host, but another is int32 x 2 on the host");
    refuses([&] { comm.allgatherv(own, Buffers{all.last(2), Buffer(own).on_device()}); },
            "but the output is float32 x 2 on a GPU");
  });
}

TEST(Arguments, SharesMayOverlapOnlyAtARanksOwnPlace) {
  on_two_ranks([](Communicator& comm, Floats all) {
    const char* words = "the input and the output overlap";
    const Floats both = all.first(8);
    const Floats others = all.subspan(comm.rank() == 0 ? 4 : 0, 4);
    for (const Floats own : {others, all.subspan(1, 4), all.subspan(7, 4)}) {
      refuses([&] { comm.allgather(own, both); }, words);
      refuses([&] { comm.allgatherv(own, {both, {4, 4}}); }, words);
      refuses([&] { comm.gather(own, both, comm.rank()); }, words);
      refuses([&] { comm.reduce_scatter(both, own); }, words);
      refuses([&] { comm.reduce_scatterv({both, {4, 4}}, own); }, words);
      refuses([&] { comm.scatter(both, own, comm.rank()); }, words);
    }
    refuses([&] { comm.all_to_all(both, all.subspan(4, 8)); }, words);
    refuses([&] { comm.all_to_allv({both, {4, 4}}, Buffers{both.last(4), both.first(4)}); }, words);
    refuses([&] { comm.allgatherv(all.last(4), Buffers{all.first(4), all.subspan(3, 4)}); },
            "two buffers that it writes overlap: they start 12 bytes apart");
  });
}

TEST(Arguments, TensorsAndReplicasMustBeApartAndAlike) {
  on_two_ranks([](Communicator& comm, Floats all) {
    const Floats one = all.first(4);
    const Floats other = all.last(4);
    refuses([&] { comm.allreduce_fused(Buffers{one, other, all.subspan(3, 2)}); },
            "allreduce_fused: two buffers that it writes overlap");
    refuses([&] { comm.broadcast_fused(Buffers{one, Buffer(other).on_device()}, 0); },
            "a tensor is float32 x 4 on the host, but another is float32 x 4 on a GPU");
    refuses([&] { comm.allreduce_fused(Buffers{as_ints(one), other}, ReduceOp::bit_or); },
            "bit_or does not apply to float32");
    refuses([&] { comm.allreduce_replicas({}); },
            "there are 0 replicas, but there must be 1 to 64");
    refuses([&] { comm.allreduce_replicas(Buffers(65)); }, "there are 65 replicas");
    refuses([&] { comm.allreduce_replicas(Buffers{one, one}); }, "that it writes overlap");
    refuses([&] { comm.allreduce_replicas(Buffers{one, all.last(3)}); },
            "a replica is float32 x 4 on the host, but another is float32 x 3");
    refuses([&] { comm.broadcast_replicas(Buffers{one, as_ints(other)}, 0); },
            "but another is int32 x 4");
    const Buffers integers{as_ints(one), as_ints(other)};
    refuses([&] { comm.allreduce_replicas(integers, ReduceOp::average); },
            "an average of several replicas of int32 would not be exact");
  });
}

TEST(Arguments, AnOperatorMustHaveWhatItNeeds) {
  on_two_ranks([](Communicator& comm, Floats all) {
    refuses([&] { comm.allreduce(all, ReduceOp{99}); }, "99 is not a ReduceOp");
    refuses([&] { comm.allreduce(all, ReduceOp::scaled_sum); }, "scaled_sum needs a factor");
    refuses([&] { comm.allreduce(all, ReduceOp::custom); }, "custom needs a function");
    refuses([&] { comm.allreduce(all, Reduction::custom(nullptr)); }, "custom needs a function");
    refuses([&] { comm.allreduce(all, Reduction::custom<int>(std::plus())); },
            "the custom operator takes int32, not float32");
    refuses([&] { comm.allreduce(Buffer(all).on_device(), Reduction::custom<float>(std::plus())); },
            "a custom operator does not apply to buffers on a GPU");
  });
}

// The dashes in the table of docs/arithmetic.md.
TEST(Arguments, ATypeAndAnOperatorThatMakeNoSenseTogetherAreRefused) {
  on_two_ranks([](Communicator& comm, Floats all) {
    const auto refuse_pair = [&](DataType type, const Reduction& op, const char* why) {
      const std::string words =
          concat(name_of(op.op()), " does not apply to ", name_of(type), ": ", why);
      const Buffer data(all.data(), 2, type);
      refuses([&] { comm.allreduce(data, op); }, words);
      refuses([&] { comm.reduce(data, 0, op); }, words);
      refuses([&] { comm.reduce_scatter(data, {&all[12], 1, type}, op); }, words);
      refuses([&] { comm.allreduce_fused(Buffers{data}, op); }, words);
      refuses([&] { comm.allreduce_replicas(Buffers{data}, op); }, words);
    };
    refuse_pair(DataType::boolean, ReduceOp::average, "truth values cannot be divided");
    for (const DataType type : enumerators<DataType>()) {
      if (name_of(type).starts_with("complex")) {
        for (const ReduceOp op : {ReduceOp::min, ReduceOp::max})
          refuse_pair(type, op, "complex numbers have no order");
      }
      if (type <= DataType::uint64 || type == DataType::boolean) {
        refuse_pair(type, Reduction::scaled_sum(2), "only floating-point and complex numbers");
        continue;
      }
      for (const ReduceOp op : {ReduceOp::bit_and, ReduceOp::bit_or, ReduceOp::bit_xor})
        refuse_pair(type, op, "bitwise operators take only integers and bool");
    }
  });
}

TEST(Arguments, AnAlgorithmThatCannotDoACallIsRefusedWithThoseThatCan) {
  constexpr CallOptions kRing{.algorithm = Algorithm::ring};
  constexpr CallOptions kByHost{.algorithm = Algorithm::hierarchical};
  on_two_ranks([&](Communicator& comm, Floats all) {
    refuses([&] { comm.allreduce(all, ReduceOp::sum, {.algorithm = Algorithm::tree}); },
            "tree does not apply");
    refuses([&] { comm.barrier({.algorithm = Algorithm{99}}); }, "unknown does not apply");
    refuses([&] { comm.all_to_all(all, all, kRing); },
            "the algorithm ring does not apply; use one of direct, bruck");
    refuses([&] { comm.allgatherv({}, Buffers(2), {.algorithm = Algorithm::bruck}); },
            "bruck needs equal shares; use one of direct, ring, hierarchical");
    for (const Reduction& op : {Reduction::scaled_sum(2), Reduction::custom<float>(std::minus())}) {
      refuses([&] { comm.allreduce(all, op, kRing); }, "ring rounds partial results");
    }
    refuses([&] { comm.allreduce({all.data(), 2, DataType::float16}, ReduceOp::average, kRing); },
            "ring rounds partial results");
    refuses([&] { comm.allreduce(as_ints(all), ReduceOp::average, kByHost); },
            "hierarchical rounds partial results");
  });
  on_two_ranks(
      [&](Communicator& comm, Floats all) {
        refuses([&] { comm.reduce(all, 0, ReduceOp::sum, kByHost); },
                "the setting `ordered` forbids; use one of star, direct");
      },
      {.ordered = true});
}

TEST(Arguments, ABadMessageIsNamedAndCostsNothing) {
  on_two_ranks([](Communicator& comm, Floats all) {
    refuses([&] { comm.send(all, 2); }, "send: the peer is 2, but the ranks are 0 to 1");
    refuses([&] { comm.send(all, kAnyRank); }, "send: the peer is -1");
    refuses([&] { comm.recv(all, -2); }, "recv: the peer is -2");
    refuses([&] { comm.async().recv({nullptr, 1, DataType::int8}, 0); }, "null pointer");
    refuses([&] { comm.recv(all, 0, 0, {.timeout = 0ms}); }, "must be positive");
    refuses([&] { comm.send(all, 0, 0, {.algorithm = Algorithm::ring}); },
            "the algorithm ring does not apply to a message");
  });
}

TEST(Arguments, AnEmptyShareOrTensorMayHaveAnyType) {
  run_ranks(2, {}, [](Communicator& comm) {
    int value = comm.rank() == 1 ? 7 : 0;
    const Buffer one(&value, 1);
    comm.allgatherv(comm.rank() == 1 ? one : Buffer(), Buffers{Buffer(), one});
    EXPECT_EQ(value, 7);
    comm.allreduce_fused(Buffers{{nullptr, 0, DataType::complex64}, one}, ReduceOp::bit_xor);
    EXPECT_EQ(value, 0);
  });
}

TEST(Arguments, ACallThatIsRefusedOnOneRankIsNotPairedWithTheNext) {
  run_ranks(2, {}, [](Communicator& comm) {
    int value = 1;
    if (comm.rank() == 0) {
      EXPECT_THROW(comm.allreduce({nullptr, 1, DataType::int32}), InvalidArgument);
    }
    EXPECT_THAT_CALL(
        [&] { comm.allreduce({&value, 1}); },
        throws_saying<MismatchError>("allreduce #1 ", "allreduce #2 ", "refused count"));
  });
}

TEST(Arguments, ACollectiveThatOneRankSkipsIsNotPairedWithTheNext) {
  for (const std::uint64_t tag : {0, 7}) {
    run_ranks(2, {}, [tag](Communicator& comm) {
      if (comm.rank() == 0) comm.skip_collective(tag);
      comm.barrier({.tag = 3});
      EXPECT_THROW(comm.barrier({.tag = tag}), MismatchError);
    });
  }
}

TEST(Arguments, ACollectiveThatAllRanksSkipOrRefuseCostsNothing) {
  on_two_ranks([](Communicator& comm, Floats all) {
    if (comm.rank() == 0) return comm.skip_collective();
    refuses([&] { comm.broadcast(all, 2); }, "the root is 2");
  });
}

TEST(Arguments, AMovedFromCommunicatorSaysSo) {
  run_ranks(1, {}, [](Communicator& comm) {
    const Communicator other = std::move(comm);
    EXPECT_EQ(other.size(), 1);
    // NOLINTNEXTLINE(bugprone-use-after-move)
    EXPECT_THAT_CALL([&] { comm.rank(); }, throws_saying("moved from"));
  });
}

}  // namespace
}  // namespace gloo_rocm
