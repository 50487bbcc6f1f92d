#include "benchmarks/arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <initializer_list>
#include <span>
#include <utility>

#include "benchmarks/sizes.h"
#include "gloo_rocm/settings.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

// The time of every call is kept, so their number needs a bound.
constexpr int kMostIterations = 100'000'000;

template <class Enum>
using Aliases = std::initializer_list<std::pair<std::string_view, Enum>>;

const Aliases<DataType> kTypeAliases{
    {"half", DataType::float16},  {"fp16", DataType::float16},    {"f16", DataType::float16},
    {"bf16", DataType::bfloat16}, {"bfloat", DataType::bfloat16}, {"float", DataType::float32},
    {"fp32", DataType::float32},  {"f32", DataType::float32},     {"double", DataType::float64},
    {"fp64", DataType::float64},  {"f64", DataType::float64},     {"int", DataType::int32},
    {"long", DataType::int64},    {"byte", DataType::uint8}};
const Aliases<ReduceOp> kOpAliases{
    {"prod", ReduceOp::product}, {"avg", ReduceOp::average}, {"mean", ReduceOp::average}};
const Aliases<Collective> kCollectiveAliases{{"all_reduce", Collective::allreduce},
                                             {"all-reduce", Collective::allreduce},
                                             {"bcast", Collective::broadcast}};
const Aliases<MemoryKind> kMemoryAliases{{"cpu", MemoryKind::host}, {"gpu", MemoryKind::device}};

template <class Enum>
Enum parse_name(std::string_view flag, std::string_view text, Aliases<Enum> aliases) {
  const std::vector<std::string_view> words = split(text, ",;");
  for (const auto& [alias, value] : aliases) {
    if (words.size() == 1 && to_lower(words[0]) == alias) return value;
  }
  return parse_enum<Enum>(flag, text);
}

std::vector<Collective> parse_collectives(std::string_view flag, std::string_view text) {
  std::vector<Collective> collectives;
  for (const std::string_view name : split(text, ",; ")) {
    collectives.push_back(parse_name(flag, name, kCollectiveAliases));
  }
  if (collectives.empty()) refuse(flag, text, "at least one collective");
  return collectives;
}

template <class Enum>
std::string choices() {
  return join(kNames<Enum>, ", ");
}

// Declares a flag whose value is stored as `target = parse(flag, text)`.
template <class Target, class Parse>
CLI::Option* add(CLI::App& app, const char* flag, const char* value, Target& target, Parse parse,
                 const std::string& help) {
  const auto store = [=, &target](const std::vector<std::string>& words) {
    target = parse(flag, join(words, " "));
    return true;
  };
  return app.add_option(flag, CLI::callback_t(store), help)->type_name(value)->take_last();
}

// Lets a list go on after a blank. A repeat of its flag still replaces it, as with all flags.
void allow_blanks(CLI::Option* list) {
  list->allow_extra_args()->take_all()->trigger_on_parse();
}

auto integer(int least, int most) {
  return [=](auto flag, const auto& text) { return parse_integer(flag, text, least, most); };
}

template <class Enum>
auto name(Aliases<Enum> aliases = {}) {
  return [=](auto flag, const auto& text) { return parse_name(flag, text, aliases); };
}

void add_workload_flags(CLI::App& app, const Program& program, Arguments& to) {
  const auto sizes = [](auto, const auto& text) { return parse_sizes(text); };
  const auto algorithm = [&program](auto flag, const auto& text) {
    return program.algorithms[parse_choice(flag, text, program.algorithms)];
  };
  allow_blanks(add(app, "--collective", "LIST", to.collectives, parse_collectives,
                   choices<Collective>() + " (default allreduce)"));
  allow_blanks(add(app, "--sizes", "LIST", to.sizes, sizes,
                   "Bytes, as in 8,4K,1MiB, or first:last[:factor] (default 8:64M)"));
  add(app, "--type", "NAME", to.work.type, name(kTypeAliases),
      choices<DataType>() + " (default float32)");
  add(app, "--op", "NAME", to.work.op, name(kOpAliases), choices<ReduceOp>() + " (default sum)");
  add(app, "--memory", "NAME", to.memory, name(kMemoryAliases),
      "host, device, or auto (default): device if every rank has a GPU");
  add(app, "--algorithm", "NAME", to.algorithm, algorithm, join(program.algorithms, ", "));
  add(app, "--root", "RANK", to.work.root, integer(0, kMaxRanks - 1),
      "The root of a broadcast (default 0)");
  app.add_flag_callback(
      "--out-of-place", [&to] { to.work.in_place = false; }, "Separate the input from the output");
}

void add_group_flags(CLI::App& app, Arguments& to) {
  const auto url = [](auto, const auto& text) { return std::string(trim(text)); };
  add(app, "--ranks", "N", to.options.size, integer(1, kMaxRanks),
      "Start N ranks here (default: be one rank of a launcher's job)");
  app.add_flag_callback(
      "--no-bind", [&to] { to.bind = false; }, "Do not bind each of those ranks to a core");
  add(app, "--transport", "NAME", to.options.transport, name<Transport>(), choices<Transport>());
  add(app, "--store", "URL", to.options.store, url,
      "file:///directory, tcp://host:port, redis://host, or mpi under mpirun");
  add(app, "--timeout", "TIME", to.options.timeout, parse_duration,
      "How long to wait for other ranks, as in 30s");
}

void add_effort_flags(CLI::App& app, Effort& to) {
  CLI::Option* time = add(app, "--time", "TIME", to.time, parse_duration,
                          concat("Time per size (default ", to.time.count(), "ms)"));
  add(app, "--iterations", "N", to.iterations, integer(1, kMostIterations), "Timed calls per size")
      ->excludes(time);
  add(app, "--warmup", "N", to.warmup, integer(0, kMostIterations),
      concat("Untimed calls per size (default ", to.warmup, ")"));
  app.add_flag_callback("--no-check", [&to] { to.check = false; }, "Do not check the results");
}

// A setting of one word, however it was typed.
std::string to_word(std::string_view text) {
  return to_lower(join(split(text, ",;"), ","));
}

bool asks_for_mpi(const Options& options) {
  const auto store = options.store ? options.store : read_variable("GLOO_ROCM_STORE");
  if (to_word(store.value_or("")) != "mpi") return false;
  if (!options.size) return true;
  throw InvalidArgument(
      concat(options.store ? "--store mpi" : "GLOO_ROCM_STORE=mpi",
             " needs ranks that MPI has started, so it excludes --ranks. Use mpirun -n ",
             *options.size, " instead."));
}

// After a mistyped flag, the complaint quotes the URL that was meant for --store.
std::string hide_passwords(std::string complaint, std::span<const char* const> words) {
  for (const std::string_view word : words) {
    const std::size_t start = word.find("://");
    const std::size_t end = word.rfind('@');
    if (start == word.npos || end == word.npos || end < start) continue;
    const std::string_view secret = word.substr(start, end - start + 1);
    for (std::size_t at = 0; (at = complaint.find(secret, at)) != complaint.npos; ++at) {
      complaint.replace(at, secret.size(), "://***@");
    }
  }
  return complaint;
}

void require_consistent(const Arguments& arguments) {
  const Workload& work = arguments.work;
  for (const std::uint64_t bytes : arguments.sizes) {
    if (bytes % size_of(work.type) == 0) continue;
    throw InvalidArgument(concat("--sizes: ", format_size(bytes), " is not a whole number of ",
                                 name_of(work.type), " elements, which have ", size_of(work.type),
                                 " bytes each."));
  }
  const int ranks = arguments.options.size.value_or(kMaxRanks);
  if (work.root >= ranks) refuse("--root", concat(work.root), concat("a rank below ", ranks));
}

}  // namespace

std::optional<Arguments> parse_arguments(const Program& program, int argc,
                                         const char* const* argv) {
  Arguments arguments;
  arguments.bind = true;
  arguments.collectives = {Collective::allreduce};
  arguments.sizes = parse_sizes("8:64M");
  arguments.algorithm = program.algorithms.front();

  CLI::App app(concat("Times and checks the collectives of ", program.library, '.'), program.name);
  app.option_defaults()->ignore_case();
  app.set_version_flag("--version", concat(program.name, ' ', program.version));
  add_workload_flags(app, program, arguments);
  add_group_flags(app, arguments);
  add_effort_flags(app, arguments.effort);
  const auto path = [](auto, const std::string& text) {
    return text.empty() ? std::string(kStandardOutput) : text;
  };
  add(app, "--json", "[FILE]", arguments.json, path, "Write JSON to FILE, or to standard output")
      ->expected(0, 1);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& answer) {
    app.exit(answer);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw InvalidArgument(hide_passwords(error.what(), {argv, argv + argc}) + " (see --help)");
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(hide_passwords(error.what(), {argv, argv + argc}));
  }
  arguments.meets_over_mpi = asks_for_mpi(arguments.options);
  require_consistent(arguments);
  arguments.bind = arguments.bind && arguments.options.size.has_value();
  return arguments;
}

std::string transport_name(const Arguments& arguments) {
  if (arguments.options.transport) return std::string(name_of(*arguments.options.transport));
  return to_word(read_variable("GLOO_ROCM_TRANSPORT").value_or("auto"));
}

bool lacks_tls_credentials(const Arguments& arguments) {
  return transport_name(arguments) == "tls" && !read_variable("GLOO_ROCM_SECRET") &&
         !read_variable("GLOO_ROCM_TLS_CERT") &&
         !read_variable("GLOO_DEVICE_TRANSPORT_TCP_TLS_CERT");
}

}  // namespace gloo_rocm::bench
