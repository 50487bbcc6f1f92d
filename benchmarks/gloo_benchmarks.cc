#include "benchmarks/gloo_benchmarks.h"

#include <array>

#include "benchmarks/spelling.h"
#include "gloo_rocm/error.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

using Extent = GlooBenchmark::Extent;
using MoreInputs = GlooBenchmark::MoreInputs;
using Company = GlooBenchmark::Company;

constexpr std::string_view kOtherShares =
    "the shares add up to Gloo's, on average over the ranks, but are in the ratio 1 : 2 : 0";
constexpr std::string_view kTimePerMessage =
    "a time is that of one message, where Gloo's is that of all --messages";

constexpr GlooBenchmark gloo_allreduce(std::string_view name, Algorithm algorithm,
                                       std::string_view difference = {}) {
  return {.name = name,
          .algorithm = algorithm,
          .inputs = MoreInputs::replicas,
          .difference = difference};
}

// clang-format off
constexpr auto kGlooBenchmarks = std::to_array<GlooBenchmark>({
    gloo_allreduce("allreduce_ring", Algorithm::ring,
                   "this ring passes on chunks, where Gloo's passes on whole buffers"),
    gloo_allreduce("allreduce_ring_chunked", Algorithm::ring),
    gloo_allreduce("allreduce_halving_doubling", Algorithm::halving_doubling),
    gloo_allreduce("allreduce_halving_doubling_pipelined", Algorithm::halving_doubling),
    gloo_allreduce("allreduce_bcube", Algorithm::halving_doubling,
                   "halving_doubling stands for a BCube of base 2"),
    {.name = "allreduce_local", .inputs = MoreInputs::replicas, .company = Company::alone},
    {.name = "new_allreduce_ring", .algorithm = Algorithm::ring, .in_place = false,
     .inputs = MoreInputs::replicas, .type = DataType::float32},
    {.name = "allgather", .collective = Collective::allgather, .in_place = false,
     .extent = Extent::per_rank},
    {.name = "allgather_ring", .collective = Collective::allgather, .algorithm = Algorithm::ring,
     .in_place = false, .extent = Extent::per_rank, .inputs = MoreInputs::joined},
    {.name = "allgather_v", .collective = Collective::allgatherv, .in_place = false,
     .extent = Extent::per_pair, .difference = kOtherShares},
    {.name = "alltoall", .collective = Collective::all_to_all, .in_place = false,
     .extent = Extent::per_rank, .type = DataType::uint64},
    {.name = "alltoall_v", .collective = Collective::all_to_allv, .in_place = false,
     .extent = Extent::ranks_squared, .type = DataType::uint64, .difference = kOtherShares},
    {.name = "barrier_all_to_all", .collective = Collective::barrier,
     .algorithm = Algorithm::all_pairs},
    {.name = "barrier_all_to_one", .collective = Collective::barrier, .algorithm = Algorithm::star},
    {.name = "broadcast", .collective = Collective::broadcast},
    {.name = "broadcast_one_to_all", .collective = Collective::broadcast,
     .algorithm = Algorithm::direct, .inputs = MoreInputs::replicas},
    {.name = "reduce", .collective = Collective::reduce, .in_place = false},
    {.name = "reduce_scatter", .collective = Collective::reduce_scatter,
     .inputs = MoreInputs::reduced_first},
    {.name = "scatter", .collective = Collective::scatter, .in_place = false,
     .extent = Extent::per_rank},
    {.name = "pairwise_exchange", .collective = Collective::send_recv, .company = Company::pairs,
     .type = DataType::uint8,
     .difference = "the ranks of a pair are half the job apart, where Gloo's are neighbours"},
    {.name = "sendrecv_roundtrip", .collective = Collective::ping_pong,
     .company = Company::only_two,
     .difference = "a time is half of the round trip, where Gloo's is all of it"},
    {.name = "sendrecv_stress", .collective = Collective::one_way, .company = Company::only_two,
     .difference = kTimePerMessage},
    {.name = "isendirecv_stress", .collective = Collective::one_way, .company = Company::only_two,
     .is_asynchronous = true, .difference = kTimePerMessage},
});
// clang-format on

}  // namespace

std::uint64_t GlooBenchmark::times_elements(std::uint64_t ranks) const {
  switch (extent) {
    case Extent::per_rank: return ranks;
    case Extent::per_pair: return ranks * (ranks - 1) / 2;
    case Extent::ranks_squared: return ranks * ranks;
    case Extent::once: break;
  }
  return 1;
}

NamedGlooBenchmark find_gloo_benchmark(std::string_view text) {
  const std::string typed = bare_name(text);
  for (const std::string_view device : {"", "cuda_", "hip_"}) {
    for (const GlooBenchmark& benchmark : kGlooBenchmarks) {
      const std::string name = concat(device, benchmark.name);
      if (typed == bare_name(name)) return {name, !device.empty(), benchmark};
    }
  }
  throw InvalidArgument(concat("'", trim(text), "' is no flag, and none of Gloo's benchmarks: ",
                               join(kGlooBenchmarks, ", ", [](auto& each) { return each.name; }),
                               ", or one of them after cuda_ or hip_."));
}

}  // namespace gloo_rocm::bench
