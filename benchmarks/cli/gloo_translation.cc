#include "benchmarks/cli/gloo_translation.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "benchmarks/cli/gloo_flags.h"
#include "benchmarks/cli/values.h"
#include "benchmarks/workload/collective.h"
#include "gloo_rocm/error.h"
#include "gloo_rocm/options.h"
#include "gloo_rocm/tools.h"
#include "gloo_rocm/types.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

// One of Gloo's benchmarks, and the call that stands for it.
struct GlooBenchmark {
  // How many times --elements the whole call has, among P ranks.
  enum class Extent : std::uint8_t { once, per_rank, per_pair, ranks_squared };

  // What Gloo does with more than one of --inputs.
  enum class MoreInputs : std::uint8_t { unused, replicas, joined, reduced_first };

  // Which ranks take part in one call.
  enum class Participants : std::uint8_t { all, alone, pairs, only_two };

  std::string_view name;
  Collective collective = Collective::allreduce;
  Algorithm algorithm = Algorithm::automatic;
  bool in_place = true;
  Extent extent = Extent::once;
  MoreInputs inputs = MoreInputs::unused;
  Participants participants = Participants::all;

  bool is_asynchronous = false;

  // Set if Gloo has the benchmark for one type only.
  std::optional<DataType> type{};

  // How the call differs from Gloo's, other than by being this library's.
  std::string_view difference{};

  std::uint64_t times_elements(std::uint64_t ranks) const {
    switch (extent) {
      case Extent::per_rank: return ranks;
      case Extent::per_pair: return ranks * (ranks - 1) / 2;
      case Extent::ranks_squared: return ranks * ranks;
      case Extent::once: break;
    }
    return 1;
  }
};

struct NamedGlooBenchmark {
  std::string name;  // With its prefix cuda_ or hip_.
  bool is_on_device = false;
  GlooBenchmark benchmark;
};

using Extent = GlooBenchmark::Extent;
using MoreInputs = GlooBenchmark::MoreInputs;
using Participants = GlooBenchmark::Participants;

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
    {.name = "allreduce_local", .inputs = MoreInputs::replicas, .participants = Participants::alone},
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
    {.name = "pairwise_exchange", .collective = Collective::send_recv, .participants = Participants::pairs,
     .type = DataType::uint8,
     .difference = "the ranks of a pair are half the job apart, where Gloo's are neighbours"},
    {.name = "sendrecv_roundtrip", .collective = Collective::ping_pong,
     .participants = Participants::only_two,
     .difference = "a time is half of the round trip, where Gloo's is all of it"},
    {.name = "sendrecv_stress", .collective = Collective::one_way, .participants = Participants::only_two,
     .difference = kTimePerMessage},
    {.name = "isendirecv_stress", .collective = Collective::one_way, .participants = Participants::only_two,
     .is_asynchronous = true, .difference = kTimePerMessage},
});
// clang-format on

// Letter case, '-' and '_' do not count. Throws InvalidArgument if Gloo has no such benchmark.
NamedGlooBenchmark find_gloo_benchmark(std::string_view text) {
  const std::string typed = normalize_name(text);
  for (const std::string_view device : {"", "cuda_", "hip_"}) {
    for (const GlooBenchmark& benchmark : kGlooBenchmarks) {
      const std::string name = concat(device, benchmark.name);
      if (typed == normalize_name(name)) return {name, !device.empty(), benchmark};
    }
  }
  throw InvalidArgument(concat("'", trim(text), "' is no flag, and none of Gloo's benchmarks: ",
                               join(kGlooBenchmarks, ", ", [](auto& each) { return each.name; }),
                               ", or one of them after cuda_ or hip_."));
}

constexpr int kLargestInt = std::numeric_limits<int>::max();

// All messages of an iteration may be pending at once, so their number needs a bound.
constexpr int kMaxMessages = 10'000'000;

// Encodes every character that has a meaning in a URL or a path, except those in `kept`.
std::string percent_encode(std::string_view text, std::string_view kept = "") {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string encoded;
  for (const char letter : text) {
    const int byte = letter & 0xff;
    const bool is_plain = std::isalnum(byte) != 0 || letter == '-' || letter == '_' ||
                          letter == '.' || kept.find(letter) != kept.npos;
    encoded += is_plain ? concat(letter) : concat('%', kDigits[byte >> 4], kDigits[byte & 15]);
  }
  return encoded;
}

std::vector<std::uint64_t> swept_elements() {
  std::vector<std::uint64_t> counts;
  for (std::uint64_t decade = 100; decade <= 1'000'000; decade *= 10) {
    counts.insert(counts.end(), {decade, 2 * decade, 5 * decade});
  }
  return counts;
}

class Translator {
 public:
  Translator(const GlooLine& line, const FlagTest& was_given, Arguments& to)
      : line_(line), was_given_(was_given), to_(to), named_(find_gloo_benchmark(*line.benchmark)) {}

  void translate() {
    to_.gloo = {.benchmark = named_.name};
    if (!benchmark().difference.empty()) note(benchmark().difference);
    refuse_conflicts();
    refuse_unsupported();
    choose_store();
    const int ranks = choose_rank_and_size();
    choose_links();
    choose_call();
    choose_participants(ranks);
    choose_sizes(benchmark().times_elements(ranks) * take_inputs());
    choose_length();
  }

 private:
  const GlooBenchmark& benchmark() const { return named_.benchmark; }
  bool has(std::string_view flag) const { return line_.flags.contains(flag); }

  // Scripts pass variables that may be empty, which for Gloo is the same as no flag.
  std::optional<std::string> text(std::string_view flag) const {
    if (!has(flag) || trim(line_.flags.at(flag)).empty()) return std::nullopt;
    return std::string(trim(line_.flags.at(flag)));
  }

  int number(std::string_view flag, int otherwise, int least, int most = kLargestInt) const {
    return has(flag) ? parse_integer(flag, line_.flags.at(flag), least, most) : otherwise;
  }

  void note(std::string_view remark) { to_.gloo->notes.emplace_back(remark); }

  void ignore(std::string_view flag, std::string_view reason) {
    if (has(flag)) note(concat(flag, " has no effect: ", reason));
  }

  void ignore_as_gloo_does(std::string_view flag) {
    ignore(flag, concat("nor has it on Gloo's ", named_.name));
  }

  void refuse_conflicts() const {
    for (const char* own : {"--collective", "--groups"}) {
      if (was_given_(own)) throw InvalidArgument(concat("Gloo's ", named_.name, " excludes ", own));
    }
    for (const GlooFlag& flag : gloo_flags()) {
      if (!has(flag.name) || flag.counterpart == nullptr || !was_given_(flag.counterpart)) continue;
      throw InvalidArgument(concat("Gloo's ", flag.name, " excludes ", flag.counterpart));
    }
    if (has("--verify") && has("--no-verify")) {
      throw InvalidArgument("--verify excludes --no-verify");
    }
  }

  void refuse_unsupported() {
    for (const char* flag : {"--ib-port", "--ib-index"})
      ignore(flag, "libfabric finds the port and the GID from the card's IP address");
    ignore("--gpudirect", "a card reads and writes the GPU's pinned rings, not its memory");
    require_only("--threads", 1, true,
                 "each rank makes its calls from one thread, and --in-flight N overlaps them");
    require_only("--base", 2, benchmark().name == "allreduce_bcube",
                 "there is no BCube here, and halving_doubling stands for that of base 2 only");
    require_only("--destinations", 1,
                 benchmark().participants == GlooBenchmark::Participants::pairs,
                 "each rank has one partner");
    for (const char* flag : {"--sync", "--busy-poll"}) {
      ignore(flag, "a call always drives its links itself, and spins briefly before it sleeps");
    }
    ignore("--show-all-errors", "wrong elements are counted, not listed");
  }

  void require_only(std::string_view flag, int only, bool applies, std::string_view reason) {
    const int value = number(flag, only, 1);
    if (value == only) return;
    if (applies)
      throw InvalidArgument(concat(flag, ' ', value, " is not supported: ", reason, '.'));
    ignore_as_gloo_does(flag);
  }

  bool is_under_mpirun() const { return !to_.starts_ranks && read_variable("OMPI_UNIVERSE_SIZE"); }

  void choose_store() {
    const std::string prefix = percent_encode(text("--prefix").value_or("prefix"));
    if (const auto host = text("--redis-host")) {
      to_.options.store = concat("redis://", redis_host(*host), ':',
                                 number("--redis-port", 6379, 1, 65535), '/', prefix);
      ignore("--shared-path", "the ranks meet in Redis");
    } else if (const auto path = text("--shared-path")) {
      if (std::error_code error; !std::filesystem::is_directory(*path, error)) {
        refuse("--shared-path", *path, "a directory that exists, and that all ranks share");
      }
      to_.gloo->directory = std::filesystem::absolute(*path) / concat("gloo-rocm-", prefix);
      to_.options.store = "file://" + percent_encode(to_.gloo->directory, "/");
    } else {
      ignore("--prefix", "it is for --redis-host or --shared-path");
      if (to_.options.store || to_.starts_ranks || read_variable("GLOO_ROCM_STORE")) return;
      if (!is_under_mpirun()) {
        throw InvalidArgument(
            "the ranks have nowhere to meet. Give --redis-host or --shared-path, start them with "
            "Open MPI's mpirun, or start them all here with --ranks N.");
      }
      to_.options.store = "mpi";
    }
  }

  static std::string redis_host(const std::string& typed) {
    const std::optional<std::string> host = to_host(typed);
    if (host) return host->find(':') == host->npos ? *host : concat('[', *host, ']');
    const std::size_t at = typed.rfind('@');
    refuse("--redis-host", at == typed.npos ? typed : concat("***", typed.substr(at)),
           "a name or an address, with no port or login. GLOO_ROCM_STORE can hold a login");
  }

  // Sets the rank and the size. Returns the number of ranks.
  int choose_rank_and_size() {
    if (to_.starts_ranks) return *to_.options.size;
    if (is_under_mpirun() && (to_.options.store == "mpi" || !has("--rank"))) {
      for (const char* flag : {"--size", "--rank"}) ignore(flag, "mpirun numbers the ranks");
      constexpr const char* kSize = "OMPI_COMM_WORLD_SIZE";
      return parse_integer(kSize, read_variable(kSize).value_or(""), 1, tools::kMaxRanks);
    }
    if (!has("--size")) {
      throw InvalidArgument(concat("Gloo's ", named_.name,
                                   " needs --size and --rank, Open MPI's mpirun, or --ranks N."));
    }
    const int size = number("--size", 1, 1, tools::kMaxRanks);
    to_.options.size = size;
    to_.options.rank = number("--rank", 0, 0, size - 1);
    return size;
  }

  void choose_links() {
    const std::string list = text("--tcp-device").value_or("");
    const std::vector<std::string_view> devices = split(list, ",; ");
    if (!devices.empty()) to_.options.interfaces = devices.front();
    if (devices.size() > 1) note("only the first --tcp-device is used, as by one thread of Gloo's");
    to_.options.cards = text("--ib-device");

    if (text("--ca-file") && text("--ca-path")) {
      throw InvalidArgument(
          "--ca-file excludes --ca-path. To trust both, set GLOO_DEVICE_TRANSPORT_TCP_TLS_CA_FILE "
          "and GLOO_DEVICE_TRANSPORT_TCP_TLS_CA_PATH instead.");
    }
    to_.options.tls_cert = text("--cert");
    to_.options.tls_key = text("--pkey");
    to_.options.tls_ca = text("--ca-file") ? text("--ca-file") : text("--ca-path");
  }

  void choose_call() {
    to_.collectives = {benchmark().collective};
    to_.work.in_place = to_.work.in_place && benchmark().in_place;
    if (benchmark().is_asynchronous) to_.work.in_flight = std::max(to_.work.in_flight, 1);
    if (benchmark().collective == Collective::one_way) {
      to_.work.messages = number("--messages", 10'000, 1, kMaxMessages);
    } else {
      ignore_as_gloo_does("--messages");
    }
    if (!was_given_("--algorithm")) to_.algorithm = name_of(benchmark().algorithm);
    if (!was_given_("--memory")) {
      to_.memory = named_.is_on_device ? MemoryKind::device : MemoryKind::host;
    }
    if (benchmark().type) ignore_as_gloo_does("--halfprecision");
    if (was_given_("--type")) return;
    to_.work.type =
        benchmark().type.value_or(has("--halfprecision") ? DataType::float16 : DataType::float32);
  }

  void choose_participants(int ranks) {
    const auto require = [&](bool holds, std::string_view what) {
      if (holds) return;
      throw InvalidArgument(concat("Gloo's ", named_.name, " needs ", what, ", not ", ranks, '.'));
    };
    switch (benchmark().participants) {
      case GlooBenchmark::Participants::all: break;
      case GlooBenchmark::Participants::alone: to_.work.groups = ranks; break;
      case GlooBenchmark::Participants::only_two: require(ranks == 2, "two ranks"); break;
      case GlooBenchmark::Participants::pairs:
        require(ranks % 2 == 0, "an even number of ranks");
        to_.work.groups = ranks / 2;
        break;
    }
  }

  // Applies --inputs. Returns how many of Gloo's inputs make up one buffer here.
  int take_inputs() {
    const int inputs = number("--inputs", 1, 1, kMaxReplicas);
    if (inputs == 1) return 1;
    switch (benchmark().inputs) {
      case GlooBenchmark::MoreInputs::joined: return inputs;
      case GlooBenchmark::MoreInputs::unused: ignore_as_gloo_does("--inputs"); break;
      case GlooBenchmark::MoreInputs::reduced_first:
        throw InvalidArgument(concat("--inputs ", inputs, " is not supported: a ", benchmark().name,
                                     " here has one input on each rank."));
      case GlooBenchmark::MoreInputs::replicas:
        to_.collectives = {takes_op(benchmark().collective) ? Collective::allreduce_replicas
                                                            : Collective::broadcast_replicas};
        to_.work.replicas = inputs;
        if (!benchmark().in_place) note("several inputs are reduced in place, unlike Gloo's");
        if (named_.is_on_device) note("a rank's inputs share its GPU, where Gloo spreads them");
        break;
    }
    return 1;
  }

  void choose_sizes(std::uint64_t times_elements) {
    if (was_given_("--sizes")) return;
    const int elements = number("--elements", -1, -1);
    const std::vector<std::uint64_t> counts =
        elements > 0 ? std::vector<std::uint64_t>(1, elements) : swept_elements();
    for (const std::uint64_t count : counts) {
      to_.sizes.push_back(count * times_elements * size_of(to_.work.type));
    }
  }

  void choose_length() {
    RunLength& length = to_.length;
    if (has("--iteration-time")) {
      length.time = parse_duration("--iteration-time", line_.flags.at("--iteration-time"));
    } else if (!was_given_("--time")) {
      length.time = std::chrono::seconds(2);
    }
    if (const int count = number("--iteration-count", -1, -1, kMaxIterations); count > 0) {
      length.iterations = count;
    }
    length.warmup = number("--warmup-iters", static_cast<int>(length.warmup), 0, kMaxIterations);
    length.check = length.check && !has("--no-verify");
    to_.shows_nanoseconds = has("--nanos");
  }

  const GlooLine& line_;
  const FlagTest& was_given_;
  Arguments& to_;
  NamedGlooBenchmark named_;
};

}  // namespace

void translate_gloo_line(const GlooLine& line, const FlagTest& was_given, Arguments& arguments) {
  if (line.benchmark) return Translator(line, was_given, arguments).translate();
  if (line.flags.empty()) return;
  throw InvalidArgument(concat(line.flags.begin()->first,
                               " is a flag of Gloo's, which needs the name of one of its "
                               "benchmarks, such as allreduce_ring_chunked (see --help)"));
}

}  // namespace gloo_rocm::bench
