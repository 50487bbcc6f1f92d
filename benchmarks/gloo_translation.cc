#include "benchmarks/gloo_translation.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <limits>
#include <vector>

#include "benchmarks/gloo_benchmarks.h"
#include "benchmarks/gloo_flags.h"
#include "benchmarks/spelling.h"
#include "gloo_rocm/core/settings.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

constexpr int kLargestInt = std::numeric_limits<int>::max();

// All may be pending at once.
constexpr int kMostMessages = 10'000'000;

[[noreturn]] void refuse_verbs(std::string_view what) {
  throw InvalidArgument(concat(what,
                               " is not supported: this library has no InfiniBand verbs. For IP "
                               "over InfiniBand, use --transport tcp --tcp-device ib0."));
}

// Leaves only what has no meaning in a URL or a path, and the characters in `kept`.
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
  Translator(const GlooLine& line, const std::function<bool(const char*)>& was_given, Arguments& to)
      : line_(line), was_given_(was_given), to_(to), named_(find_gloo_benchmark(*line.benchmark)) {}

  void translate() {
    to_.gloo = {.benchmark = named_.name};
    if (!benchmark().difference.empty()) note(benchmark().difference);
    refuse_conflicts();
    refuse_what_is_lacking();
    choose_store();
    const int ranks = place();
    choose_links();
    choose_call();
    choose_company(ranks);
    choose_sizes(benchmark().times_elements(ranks) * take_inputs());
    choose_effort();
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

  void pass_over(std::string_view flag, std::string_view reason) {
    if (has(flag)) note(concat(flag, " has no effect: ", reason));
  }

  void pass_over_as_gloo_does(std::string_view flag) {
    pass_over(flag, concat("nor has it on Gloo's ", named_.name));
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

  void refuse_what_is_lacking() {
    for (const char* flag : {"--ib-device", "--ib-port", "--ib-index", "--gpudirect"}) {
      if (has(flag)) refuse_verbs(flag);
    }
    require_only("--threads", 1, true,
                 "each rank makes its calls from one thread, and --in-flight N overlaps them");
    require_only("--base", 2, benchmark().name == "allreduce_bcube",
                 "there is no BCube here, and halving_doubling stands for that of base 2 only");
    require_only("--destinations", 1, benchmark().company == GlooBenchmark::Company::pairs,
                 "each rank has one partner");
    for (const char* flag : {"--sync", "--busy-poll"}) {
      pass_over(flag, "a call always drives its links itself, and spins briefly before it sleeps");
    }
    pass_over("--show-all-errors", "wrong elements are counted, not listed");
  }

  void require_only(std::string_view flag, int only, bool applies, std::string_view reason) {
    const int value = number(flag, only, 1);
    if (value == only) return;
    if (applies)
      throw InvalidArgument(concat(flag, ' ', value, " is not supported: ", reason, '.'));
    pass_over_as_gloo_does(flag);
  }

  bool is_under_mpirun() const { return !to_.starts_ranks && read_variable("OMPI_UNIVERSE_SIZE"); }

  void choose_store() {
    const std::string prefix = percent_encode(text("--prefix").value_or("prefix"));
    if (const auto host = text("--redis-host")) {
      to_.options.store = concat("redis://", redis_host(*host), ':',
                                 number("--redis-port", 6379, 1, 65535), '/', prefix);
      pass_over("--shared-path", "the ranks meet in Redis");
    } else if (const auto path = text("--shared-path")) {
      if (std::error_code error; !std::filesystem::is_directory(*path, error)) {
        refuse("--shared-path", *path, "a directory that exists, and that all ranks share");
      }
      to_.gloo->directory = std::filesystem::absolute(*path) / concat("gloo-rocm-", prefix);
      to_.options.store = "file://" + percent_encode(to_.gloo->directory, "/");
    } else {
      pass_over("--prefix", "it is for --redis-host or --shared-path");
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

  // Returns the number of ranks.
  int place() {
    if (to_.starts_ranks) return *to_.options.size;
    if (is_under_mpirun() && (to_.options.store == "mpi" || !has("--rank"))) {
      for (const char* flag : {"--size", "--rank"}) pass_over(flag, "mpirun numbers the ranks");
      constexpr const char* kSize = "OMPI_COMM_WORLD_SIZE";
      return parse_integer(kSize, read_variable(kSize).value_or(""), 1, kMaxRanks);
    }
    if (!has("--size")) {
      throw InvalidArgument(concat("Gloo's ", named_.name,
                                   " needs --size and --rank, Open MPI's mpirun, or --ranks N."));
    }
    const int size = number("--size", 1, 1, kMaxRanks);
    to_.options.size = size;
    to_.options.rank = number("--rank", 0, 0, size - 1);
    return size;
  }

  void choose_links() {
    const std::string list = text("--tcp-device").value_or("");
    const std::vector<std::string_view> devices = split(list, ",; ");
    if (!devices.empty()) to_.options.interfaces = devices.front();
    if (devices.size() > 1) note("only the first --tcp-device is used, as by one thread of Gloo's");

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
      to_.work.messages = number("--messages", 10'000, 1, kMostMessages);
    } else {
      pass_over_as_gloo_does("--messages");
    }
    if (!was_given_("--algorithm")) to_.algorithm = name_of(benchmark().algorithm);
    if (!was_given_("--memory")) {
      to_.memory = named_.is_on_device ? MemoryKind::device : MemoryKind::host;
    }
    if (benchmark().type) pass_over_as_gloo_does("--halfprecision");
    if (was_given_("--type")) return;
    to_.work.type =
        benchmark().type.value_or(has("--halfprecision") ? DataType::float16 : DataType::float32);
  }

  void choose_company(int ranks) {
    const auto require = [&](bool holds, std::string_view what) {
      if (holds) return;
      throw InvalidArgument(concat("Gloo's ", named_.name, " needs ", what, ", not ", ranks, '.'));
    };
    switch (benchmark().company) {
      case GlooBenchmark::Company::all: break;
      case GlooBenchmark::Company::alone: to_.work.groups = ranks; break;
      case GlooBenchmark::Company::only_two: require(ranks == 2, "two ranks"); break;
      case GlooBenchmark::Company::pairs:
        require(ranks % 2 == 0, "an even number of ranks");
        to_.work.groups = ranks / 2;
        break;
    }
  }

  // Returns how many of them make one buffer here.
  int take_inputs() {
    const int inputs = number("--inputs", 1, 1, kMostReplicas);
    if (inputs == 1) return 1;
    switch (benchmark().inputs) {
      case GlooBenchmark::MoreInputs::joined: return inputs;
      case GlooBenchmark::MoreInputs::unused: pass_over_as_gloo_does("--inputs"); break;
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

  void choose_effort() {
    Effort& effort = to_.effort;
    if (has("--iteration-time")) {
      effort.time = parse_duration("--iteration-time", line_.flags.at("--iteration-time"));
    } else if (!was_given_("--time")) {
      effort.time = std::chrono::seconds(2);
    }
    if (const int count = number("--iteration-count", -1, -1, kMostIterations); count > 0) {
      effort.iterations = count;
    }
    effort.warmup = number("--warmup-iters", static_cast<int>(effort.warmup), 0, kMostIterations);
    effort.check = effort.check && !has("--no-verify");
    to_.shows_nanoseconds = has("--nanos");
  }

  const GlooLine& line_;
  const std::function<bool(const char*)>& was_given_;
  Arguments& to_;
  NamedGlooBenchmark named_;
};

}  // namespace

void translate_gloo_line(const GlooLine& line,
                         const std::function<bool(const char* flag)>& was_given,
                         Arguments& arguments) {
  if (line.benchmark) return Translator(line, was_given, arguments).translate();
  if (line.flags.empty()) return;
  throw InvalidArgument(concat(line.flags.begin()->first,
                               " is a flag of Gloo's, which needs the name of one of its "
                               "benchmarks, such as allreduce_ring_chunked (see --help)"));
}

void refuse_gloo_transport(std::string_view transport) {
  if (bare_name(transport) == "ibverbs") refuse_verbs("--transport ibverbs");
}

}  // namespace gloo_rocm::bench
