#include "benchmarks/cli/arguments.h"

#include <algorithm>
#include <array>
#include <set>

#include "benchmarks/cli/values.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

// A flag that applies only to some collectives.
struct FlagScope {
  const char* flag;
  bool (*is_taken_by)(Collective);
};

constexpr auto kFlagScopes = std::to_array<FlagScope>({
    {"--op", takes_op},
    {"--root", takes_root},
    {"--out-of-place", takes_output},
    {"--tensors", takes_tensors},
    {"--replicas", takes_replicas},
    {"--in-flight", can_overlap},
    {"--algorithm", [](Collective call) { return !is_message(call); }},
});

void require_in_scope(const FlagScope& scope, const std::vector<Collective>& listed) {
  if (std::ranges::any_of(listed, scope.is_taken_by)) return;
  std::vector<Collective> takers;
  std::ranges::copy_if(enumerators<Collective>(), std::back_inserter(takers), scope.is_taken_by);
  throw InvalidArgument(concat(scope.flag, " does not apply to ",
                               join(listed, " or ", name_of<Collective>), ". It is for ",
                               join(takers, ", ", name_of<Collective>), '.'));
}

void require_whole_elements(std::uint64_t bytes, DataType type) {
  if (bytes % size_of(type) == 0) return;
  throw InvalidArgument(concat("--sizes: ", format_size(bytes), " is not a whole number of ",
                               name_of(type), " elements, which have ", size_of(type),
                               " bytes each."));
}

void require_consistent(const Program& program, const Arguments& arguments,
                        const FlagTest& was_given) {
  const Workload& work = arguments.work;
  for (const FlagScope& scope : kFlagScopes) {
    if (was_given(scope.flag)) require_in_scope(scope, arguments.collectives);
  }
  for (const std::uint64_t bytes : arguments.sizes) require_whole_elements(bytes, work.type);
  if (const char* reason =
          program.why_undefined ? program.why_undefined(work.type, work.op) : nullptr) {
    throw InvalidArgument(concat("--op ", name_of(work.op), " does not apply to --type ",
                                 name_of(work.type), ": ", reason, '.'));
  }
  if (was_given("--factor") && work.op != ReduceOp::scaled_sum) {
    throw InvalidArgument(concat("--factor is for --op scaled_sum, not ", name_of(work.op), '.'));
  }
  if (work.op == ReduceOp::custom && arguments.memory == MemoryKind::device) {
    throw InvalidArgument("--op custom runs on the host, so it excludes --memory device.");
  }
  if (arguments.options.size) rows_of(arguments, *arguments.options.size);
}

bool is_plain(Collective call) {
  return plain_form(call) == call && !is_message(call);
}

void complete_for_tuning(Arguments& arguments, const FlagTest& was_given) {
  for (const char* flag : {"--algorithm", "--groups", "--in-flight", "--json", "--slowest"}) {
    if (was_given(flag)) throw InvalidArgument(concat("--tune excludes ", flag, '.'));
  }
  if (arguments.gloo)
    throw InvalidArgument(concat("--tune excludes ", arguments.gloo->benchmark, '.'));
  if (!was_given("--collective")) arguments.collectives = every_collective();
  std::set<Collective> plain;
  std::ranges::copy_if(arguments.collectives, std::inserter(plain, plain.end()), is_plain);
  if (plain.empty()) {
    throw InvalidArgument(
        "--tune measures the plain collectives, whose rules also serve their other forms. Messages "
        "have no algorithms.");
  }
  arguments.collectives.assign(plain.begin(), plain.end());
  if (arguments.sizes.empty()) arguments.sizes = parse_sizes("16:16M:4");
  std::ranges::sort(arguments.sizes);
  if (!was_given("--time")) arguments.length.time = std::chrono::milliseconds(20);
  if (!was_given("--warmup")) arguments.length.warmup = 2;
  arguments.options.tuning = "";  // The tuner's baseline is the library's own choice.
}

void complete_for_links(Arguments& arguments, const FlagTest& was_given) {
  if (arguments.sizes.empty()) arguments.sizes = parse_sizes("16M");
  if (arguments.sizes.size() > 1 || arguments.sizes.front() == 0) {
    throw InvalidArgument("--sizes: --links takes one size above 0, for its largest message.");
  }
  if (!was_given("--time")) arguments.length.time = std::chrono::milliseconds(100);
  arguments.work.type = DataType::uint8;
}

void complete_for_queueing(Arguments& arguments) {
  Workload& work = arguments.work;
  const auto exclude = [&work](bool is_given, std::string_view what, std::string_view reason) {
    if (!is_given) return;
    throw InvalidArgument(concat(queueing_flag(work), " excludes ", what, ": ", reason, '.'));
  };
  exclude(arguments.memory == MemoryKind::host, "host memory",
          "only calls on device memory can be queued on a stream");
  exclude(work.op == ReduceOp::custom, "--op custom", "that operator runs on the host");
  exclude(work.in_flight > 0, "--in-flight", "use --batch to say how many calls are queued");
  exclude(arguments.tune.has_value(), "--tune", "the tuner times blocking calls");
  exclude(arguments.as_threads && arguments.options.size > kHardwareQueues,
          concat("more than ", kHardwareQueues, " ranks with --as-threads"),
          "each rank needs its own hardware queue");
  arguments.memory = MemoryKind::device;
  if (work.batch == 0) work.batch = kDefaultBatch;
}

// A one-word setting in lower case, without the blanks and separators around it.
std::string to_word(std::string_view text) {
  return to_lower(join(split(text, ",;"), ","));
}

bool asks_for_mpi(const Arguments& arguments) {
  const Options& options = arguments.options;
  const auto store = options.store ? options.store : read_variable("GLOO_ROCM_STORE");
  if (to_word(store.value_or("")) != "mpi") return false;
  if (!arguments.starts_ranks) return true;
  throw InvalidArgument(
      concat(options.store ? "--store mpi" : "GLOO_ROCM_STORE=mpi",
             " needs ranks that MPI has started, so it excludes --ranks. Use mpirun -n ",
             *options.size, " instead."));
}

std::uint64_t nearest_size(const Workload& work, std::uint64_t bytes) {
  if (!takes_data(work.collective)) return 0;
  if (!takes_shares(work.collective) || bytes == 0) return bytes;
  const std::uint64_t one_each = work.ranks * size_of(work.type);
  return std::max<std::uint64_t>(bytes / one_each, 1) * one_each;
}

Workload fitted(Workload work, Collective call, std::uint64_t bytes) {
  work.collective = call;
  work.bytes = nearest_size(work, bytes);
  work.in_place = !is_message(call) && (work.in_place || !takes_output(call));
  if (!can_overlap(call)) work.in_flight = 0;
  return work;
}

}  // namespace

void complete_arguments(const Program& program, const FlagTest& was_given, Arguments& arguments) {
  arguments.bootstraps_over_mpi = asks_for_mpi(arguments);
  if (arguments.as_threads && !arguments.starts_ranks) {
    throw InvalidArgument("--as-threads needs --ranks N, which says how many threads to start.");
  }
  if (arguments.work.is_enqueued) {
    complete_for_queueing(arguments);
  } else if (arguments.work.batch > 0) {
    throw InvalidArgument("--batch is for --enqueue or --graph.");
  }
  if (arguments.tune) complete_for_tuning(arguments, was_given);
  if (arguments.command == Command::links) complete_for_links(arguments, was_given);
  if (arguments.sizes.empty()) {
    arguments.sizes = parse_sizes(size_of(arguments.work.type) > 8 ? "16:64M" : "8:64M");
  }
  require_consistent(program, arguments, was_given);
  if (arguments.work.op == ReduceOp::custom) arguments.memory = MemoryKind::host;
  arguments.bind = arguments.bind && arguments.starts_ranks;
}

std::vector<Workload> rows_of(const Arguments& arguments, int ranks) {
  Workload shared = arguments.work;
  if (ranks % shared.groups != 0) {
    refuse("--groups", concat(shared.groups), concat("a divisor of the number of ranks, ", ranks));
  }
  shared.ranks = ranks / shared.groups;
  if (shared.root >= shared.ranks) {
    refuse("--root", concat(shared.root), concat("a rank below ", shared.ranks));
  }

  std::vector<Workload> rows;
  for (const Collective call : arguments.collectives) {
    if (is_between_pairs(call) && shared.ranks == 1) {
      if (arguments.collectives.size() > 1) continue;
      throw InvalidArgument(
          concat("--collective ", name_of(call), " needs a group of two ranks or more."));
    }
    for (const std::uint64_t bytes : arguments.sizes) {
      const Workload row = fitted(shared, call, bytes);
      if (rows.empty() || rows.back().collective != call || rows.back().bytes != row.bytes) {
        rows.push_back(row);
      }
    }
  }
  return rows;
}

std::string transport_name(const Arguments& arguments) {
  if (arguments.options.transport) return std::string(name_of(*arguments.options.transport));
  return to_word(read_variable("GLOO_ROCM_TRANSPORT").value_or("auto"));
}

bool lacks_tls_credentials(const Arguments& arguments) {
  return transport_name(arguments) == "tls" && !arguments.options.tls_cert &&
         !read_variable("GLOO_ROCM_SECRET") && !read_variable("GLOO_ROCM_TLS_CERT") &&
         !read_variable("GLOO_DEVICE_TRANSPORT_TCP_TLS_CERT");
}

}  // namespace gloo_rocm::bench
