// The results of collectives, with every type and operator.

#include <algorithm>

#include "tests/rccl/checked_calls.h"

namespace gloo_rocm {
namespace {

using Collectives = RcclTest;

using CollectivesPerMachine = RcclTestPerMachine;
GLOO_ROCM_FOR_MACHINES(CollectivesPerMachine, platform::machines());

// The first machine has OCP's 8-bit floats, unless it is a real gfx942.
using Values = RcclTestPerMachine;
GLOO_ROCM_FOR_MACHINES(Values, machines_but({"one_queue", "time_sliced", "without_peer_access"}));

void run_every_collective(TestRank& self, std::size_t count) {
  for (int seed = 0; const Function function : kCollectives) {
    for (const bool is_in_place : {false, true}) {
      self.reuse_memory();
      ++seed;
      run_checked(self,
                  {function, count, ncclFloat32, ncclSum, seed % self.size(), is_in_place, seed});
    }
  }
}

TEST_P(CollectivesPerMachine, EachGivesItsResultInPlaceAndOutOfPlace) {
  run_joined(3, [](TestRank& self) { run_every_collective(self, 1031); });
}

TEST_F(Collectives, EachWorksInAGroupOfOneRank) {
  run_joined(1, [](TestRank& self) { run_every_collective(self, 1031); });
}

TEST_F(Collectives, EachWorksWithOneElement) {
  run_joined(4, [](TestRank& self) { run_every_collective(self, 1); });
}

TEST_F(Collectives, EachWorksWithMegabytes) {
  run_joined(2, [](TestRank& self) { run_every_collective(self, 300'007); }, 5 << 20);
}

TEST_F(Collectives, BcastOverwritesTheBufferOfEveryRankButTheRoot) {
  run_joined(3, [](TestRank& self) {
    const Array data = self.upload(pattern(4000, self.rank()));
    EXPECT_OK(ncclBcast(data.data, 1000, ncclInt32, 2, self.comm(), self.stream()));
    EXPECT_TRUE(data.read() == pattern(4000, 2));
  });
}

TEST_F(Collectives, EmptyCallsTouchNothing) {
  run_joined(3, [](TestRank& self) { run_every_collective(self, 0); });
}

TEST_F(Collectives, EmptyCallsNeedNoBuffers) {
  run_joined(2, [](TestRank& self) {
    ncclComm_t comm = self.comm();
    platform::Stream stream = self.stream();
    void* data = self.rank() == 0 ? nullptr : self.upload(Bytes(8)).data;
    const std::array<std::size_t, 2> zeros{};
    EXPECT_OK(ncclAllReduce(data, data, 0, ncclInt8, ncclAvg, comm, stream));
    EXPECT_OK(ncclReduce(data, data, 0, ncclInt8, ncclSum, 0, comm, stream));
    EXPECT_OK(ncclReduceScatter(data, data, 0, ncclInt8, ncclSum, comm, stream));
    EXPECT_OK(ncclBroadcast(data, data, 0, ncclInt8, 1, comm, stream));
    EXPECT_OK(ncclAllGather(data, data, 0, ncclInt8, comm, stream));
    EXPECT_OK(ncclGather(data, data, 0, ncclInt8, 0, comm, stream));
    EXPECT_OK(ncclScatter(data, data, 0, ncclInt8, 0, comm, stream));
    EXPECT_OK(ncclAllToAll(data, data, 0, ncclInt8, comm, stream));
    EXPECT_OK(ncclAllToAllv(data, zeros.data(), zeros.data(), data, zeros.data(), zeros.data(),
                            ncclInt8, comm, stream));
    run_checked(self);
  });
}

// `count(sender, receiver)` is in elements. The shares lie in reverse order, with gaps.
void run_all_to_allv(TestRank& self, const std::function<std::size_t(int, int)>& count) {
  constexpr std::size_t kElement = sizeof(std::int32_t);
  const int size = self.size();
  std::vector<std::size_t> send_counts(size), send_starts(size), recv_counts(size),
      recv_starts(size);
  std::size_t send_end = 0;
  std::size_t recv_end = 0;
  for (int peer = size - 1; peer >= 0; --peer) {
    send_starts[peer] = send_end += 3;
    recv_starts[peer] = recv_end += 5;
    send_end += send_counts[peer] = count(self.rank(), peer);
    recv_end += recv_counts[peer] = count(peer, self.rank());
  }
  Bytes sent = pattern(send_end * kElement, -1);
  Bytes expected = pattern(recv_end * kElement, -2);
  const Array output = self.upload(expected);
  for (int peer = 0; peer < size; ++peer) {
    std::ranges::copy(pattern(send_counts[peer] * kElement, self.rank() * size + peer),
                      sent.data() + send_starts[peer] * kElement);
    std::ranges::copy(pattern(recv_counts[peer] * kElement, peer * size + self.rank()),
                      expected.data() + recv_starts[peer] * kElement);
  }
  const Array input = self.upload(sent);
  EXPECT_OK(ncclAllToAllv(send_end > 3U * size ? input.data : nullptr, send_counts.data(),
                          send_starts.data(), recv_end > 5U * size ? output.data : nullptr,
                          recv_counts.data(), recv_starts.data(), ncclInt32, self.comm(),
                          self.stream()));
  EXPECT_TRUE(reference::same_elements(DataType::int32, output.read(), expected));
  EXPECT_OK(async_error(self.comm()));
}

TEST_P(CollectivesPerMachine, AllToAllvKeepsItsGapsAndAllowsEmptyShares) {
  run_joined(3, [](TestRank& self) {
    run_all_to_allv(self, [](int from, int to) { return from == 2 || to == 2 ? 0 : 9 + from; });
    run_all_to_allv(self, [](int from, int to) { return (from + 2 * to + 1) % 3 * 701; });
    run_all_to_allv(self, [](int from, int to) { return from == 0 && to == 1 ? 77 : 0; });
  });
}

TEST_F(Collectives, AllToAllvTakesOneBufferWhoseSharesDifferOnTheTwoSides) {
  run_joined(3, [](TestRank& self) {
    for (const std::size_t scale : {10U, 5000U, 10U}) {
      const auto share = [scale](int from, int to) {
        return pattern((2 * from + to) % 4 * scale, 3 * from + to);
      };
      std::array<std::size_t, 3> send_counts{}, send_starts{}, recv_counts{}, recv_starts{};
      Bytes sent;
      Bytes expected;
      const auto append = [](Bytes& all, const Bytes& more, std::size_t& start) {
        start = all.size();
        all.insert(all.end(), more.begin(), more.end());
        return more.size();
      };
      for (int peer = 0; peer < 3; ++peer) {
        send_counts[peer] = append(sent, share(self.rank(), peer), send_starts[peer]);
        recv_counts[peer] = append(expected, share(peer, self.rank()), recv_starts[peer]);
      }
      sent.resize(9 * scale);
      expected.insert(expected.end(), sent.begin() + std::ssize(expected), sent.end());
      const Array data = self.upload(sent);
      EXPECT_OK(ncclAllToAllv(data.data, send_counts.data(), send_starts.data(), data.data,
                              recv_counts.data(), recv_starts.data(), ncclUint8, self.comm(),
                              self.stream()));
      EXPECT_TRUE(data.read() == expected);
    }
  });
}

TEST_P(Values, EveryTypeReducesWithEveryOperator) {
  run_joined(3, [](TestRank& self) {
    for (int type = 0; type < ncclNumTypes; ++type) {
      self.reuse_memory();
      for (int op = 0; op < ncclNumOps; ++op) {
        for (const Function function : kReductions) {
          run_checked(self, {function, 131, static_cast<ncclDataType_t>(type),
                             static_cast<ncclRedOp_t>(op), op % 3, (type + op) % 2 == 0, op});
        }
      }
    }
  });
}

TEST_F(Collectives, TheAverageOfIntegersDividesTheWrappedSum) {
  run_joined(2, [](TestRank& self) {
    const Array data = self.upload({std::byte{200}, std::byte{100}});
    EXPECT_OK(ncclAllReduce(data.data, data.data, 1, ncclUint8, ncclAvg, self.comm(), data.stream));
    EXPECT_OK(ncclAllReduce(data.data + 1, data.data + 1, 1, ncclInt8, ncclAvg, self.comm(),
                            data.stream));
    EXPECT_EQ(data.read(), (Bytes{std::byte{(400 - 256) / 2}, std::byte{256 + (200 - 256) / 2}}));
  });
}

// The factor is spoiled as soon as the library is not to read it any more, and the operator is
// destroyed before the call has ended.
void run_premultiplied(TestRank& self, Shape shape, ncclScalarResidence_t residence) {
  self.reuse_memory();
  Bytes factor = factor_of(shape.type, self.rank(), shape.seed);
  const Array placed = self.upload(Bytes(factor.size()));
  self.drain();
  const bool is_read_later = residence == ncclScalarDevice;
  ASSERT_OK(ncclRedOpCreatePreMulSum(&shape.op, is_read_later ? placed.data : factor.data(),
                                     shape.type, residence, self.comm()));
  placed.write(factor);
  std::ranges::fill(factor, std::byte{0});
  const CheckedCollective call(self, shape);
  EXPECT_OK(call.start());
  EXPECT_OK(ncclRedOpDestroy(shape.op, self.comm()));
  call.check();
}

constexpr std::array kResidences{ncclScalarHostImmediate, ncclScalarDevice};

TEST_P(Values, PreMulSumUsesTheFactorOfEachRankWithEveryType) {
  run_joined(3, [](TestRank& self) {
    for (int seed = 0; const ncclScalarResidence_t residence : kResidences) {
      for (int type = 0; type < ncclNumTypes; ++type) {
        for (const Function function : kReductions) {
          ++seed;
          run_premultiplied(self,
                            {function, 131, static_cast<ncclDataType_t>(type), ncclSum, type % 3,
                             (seed + residence) % 2 == 0, seed},
                            residence);
        }
      }
    }
  });
}

TEST_F(Collectives, PreMulSumWorksAboveFourMebibytes) {
  const auto body = [](TestRank& self) {
    for (int seed = 0; const ncclScalarResidence_t residence : kResidences) {
      for (const Function function : kReductions) {
        const ncclDataType_t type = residence == ncclScalarDevice ? ncclFloat64 : ncclInt64;
        ++seed;
        run_premultiplied(self, {function, 540'007, type, ncclSum, 1, seed % 2 == 0, seed},
                          residence);
      }
    }
  };
  run_joined(2, body, 13 << 20);
}

TEST_F(Collectives, PreMulSumMultipliesEvenInAGroupOfOneRankAndMayBeEmpty) {
  run_joined(1, [](TestRank& self) {
    for (const Function function : kReductions) {
      run_premultiplied(self, {.function = function}, ncclScalarDevice);
      run_premultiplied(self, {.function = function, .is_in_place = true}, ncclScalarHostImmediate);
      run_premultiplied(self, {.function = function, .count = 0}, ncclScalarDevice);
    }
  });
}

}  // namespace
}  // namespace gloo_rocm
