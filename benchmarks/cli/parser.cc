// Declares and reads the flags. CLI11 is slow to compile, so no other file includes it.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <span>
#include "benchmarks/cli/arguments.h"

#include "benchmarks/cli/gloo_flags.h"
#include "benchmarks/cli/gloo_translation.h"
#include "benchmarks/cli/values.h"
#include "gloo_rocm/tools.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

constexpr int kMaxTensors = 1'000'000;
constexpr int kMaxInFlight = 4096;
constexpr int kMaxBatch = 4096;

std::vector<Collective> parse_collectives(const Program& program, std::string_view flag,
                                          std::string_view text) {
  const std::vector<Collective>& offered = program.collectives;
  std::vector<Collective> listed;
  for (const std::string_view name : split(text, ",; ")) {
    if (to_lower(name) == "all") {
      std::ranges::remove_copy(offered, std::back_inserter(listed), Collective::one_way);
      continue;
    }
    const auto call = parse_name<Collective>(flag, name);
    if (std::ranges::count(offered, call) == 0) {
      throw InvalidArgument(concat(flag, ": this program has no ", name_of(call), ". It measures ",
                                   join(offered, ", ", name_of<Collective>), '.'));
    }
    listed.push_back(call);
  }
  if (listed.empty()) refuse(flag, text, "at least one collective");
  return listed;
}

double parse_factor(std::string_view flag, std::string_view text) {
  const std::string number = join(split(text, ",;"), ",");
  char* end = nullptr;
  const double factor = std::strtod(number.c_str(), &end);
  if (*end != '\0' || !std::isnormal(static_cast<float>(factor))) {
    refuse(flag, text, "a number other than 0 that a float32 can hold, such as 0.125");
  }
  return factor;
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

// Lets a list go on after a blank. Repeating the flag still replaces the list, as with all flags.
void allow_blanks(CLI::Option* list) {
  list->allow_extra_args()->take_all()->trigger_on_parse();
}

auto integer(int least, int most) {
  return [=](auto flag, const auto& text) { return parse_integer(flag, text, least, most); };
}

void add_workload_flags(CLI::App& app, const Program& program, Arguments& to) {
  const auto sizes = [](auto, const auto& text) { return parse_sizes(text); };
  const auto algorithm = [&program](auto flag, const auto& text) {
    return program.algorithms[parse_choice(flag, text, program.algorithms)];
  };
  const auto collectives = [&program](auto flag, const auto& text) {
    return parse_collectives(program, flag, text);
  };
  allow_blanks(
      add(app, "--collective", "LIST", to.collectives, collectives,
          join(program.collectives, ", ", name_of<Collective>) + ", or all (default allreduce)"));
  allow_blanks(add(app, "--sizes", "LIST", to.sizes, sizes,
                   "Bytes, as in 8,4K,1MiB, or first:last[:factor] (default 8:64M)"));
  add(app, "--type", "NAME", to.work.type, parse_name<DataType>,
      choices<DataType>() + " (default float32)");
  add(app, "--op", "NAME", to.work.op, parse_name<ReduceOp>,
      choices<ReduceOp>() + " (default sum)");
  add(app, "--factor", "NUMBER", to.work.factor, parse_factor, "Of a scaled_sum (default 0.5)");
  add(app, "--memory", "NAME", to.memory, parse_name<MemoryKind>,
      "host, device, or auto (default): device if every rank has a GPU");
  add(app, "--algorithm", "NAME", to.algorithm, algorithm, join(program.algorithms, ", "));
  add(app, "--root", "RANK", to.work.root, integer(0, tools::kMaxRanks - 1),
      "Of a broadcast, reduce, gather or scatter (default 0)");
  app.add_flag_callback(
      "--out-of-place", [&to] { to.work.in_place = false; }, "Separate the input from the output");
  add(app, "--tensors", "N", to.work.tensors, integer(1, kMaxTensors),
      concat("Tensors that share the size of a fused call (default ", to.work.tensors, ")"));
  add(app, "--replicas", "N", to.work.replicas, integer(1, kMaxReplicas),
      concat("Buffers per rank in a call on replicas (default ", to.work.replicas, ")"));
  add(app, "--in-flight", "N", to.work.in_flight, integer(1, kMaxInFlight),
      "Start N asynchronous calls, then wait for them (default: blocking calls)");
  add(app, "--groups", "N", to.work.groups, integer(1, tools::kMaxRanks),
      "Split the ranks into N groups that run side by side (default 1)");
}

void add_queueing_flags(CLI::App& app, Workload& to) {
  app.add_flag_callback(
      "--enqueue", [&to] { to.is_enqueued = true; }, "Queue the calls on a GPU stream");
  app.add_flag_callback(
      "--graph", [&to] { to.is_enqueued = to.is_captured = true; },
      "Capture the queued calls in a graph, and time its replays");
  add(app, "--batch", "N", to.batch, integer(1, kMaxBatch),
      concat("Queue N calls, then wait for the stream (default ", kDefaultBatch, ")"));
}

void add_group_flags(CLI::App& app, const Program& program, Arguments& to) {
  const auto url = [](auto, const auto& text) { return std::string(trim(text)); };
  const auto transport = [](auto flag, const auto& text) {
    const bool is_gloos_rdma = normalize_name(text) == "ibverbs";
    return is_gloos_rdma ? Transport::fabric : parse_name<Transport>(flag, text);
  };
  add(app, "--ranks", "N", to.options.size, integer(1, tools::kMaxRanks),
      "Start N ranks here (default: be one rank of a launcher's job)");
  if (program.can_use_threads) {
    app.add_flag_callback(
        "--as-threads", [&to] { to.as_threads = true; }, "Make those ranks threads of one process");
  }
  app.add_flag_callback(
      "--no-bind", [&to] { to.bind = false; }, "Do not bind those ranks to cores of their own");
  add(app, "--transport", "NAME", to.options.transport, transport, choices<Transport>());
  add(app, "--store", "URL", to.options.store, url,
      "file:///directory, tcp://host:port, redis://host, or mpi under mpirun");
  add(app, "--timeout", "TIME", to.options.timeout, parse_duration,
      "How long to wait for other ranks, as in 30s");
}

void add_length_flags(CLI::App& app, RunLength& to) {
  CLI::Option* time = add(app, "--time", "TIME", to.time, parse_duration,
                          concat("Time per size (default ", to.time.count(), "ms)"));
  add(app, "--iterations", "N", to.iterations, integer(1, kMaxIterations), "Timed calls per size")
      ->excludes(time);
  add(app, "--warmup", "N", to.warmup, integer(0, kMaxIterations),
      concat("Untimed calls per size (default ", to.warmup, ")"));
  app.add_flag_callback("--no-check", [&to] { to.check = false; }, "Do not check the results");
}

// command_of() reads the flags that name a command.
void add_command_flags(CLI::App& app, const Program& program, Arguments& to) {
  const auto offer = [&app](Command command, const std::string& help) {
    app.add_flag(std::string(name_of(command)))->description(help);
  };
  if (program.can_measure_links) {
    offer(Command::links, "Measure the links between all hosts, and name those that are slow");
  }
  if (program.local_commands.contains(Command::info)) {
    offer(Command::info, "Describe the build, the GPUs and the interfaces");
  }
  if (program.local_commands.contains(Command::status)) {
    offer(Command::status, "Show what each rank of this user's jobs on this host is doing");
    app.add_flag_callback(
        "--prometheus", [&to] { to.prometheus = true; },
        "Print that status in Prometheus's text format");
  }
  if (program.local_commands.contains(Command::report)) {
    const auto store = [&to](const std::vector<std::string>& files) {
      if (files.size() < 2 || trim(files.front()).empty())
        refuse("--report", join(files, " "), "the page to write, and then the JSON files to show");
      to.page = files.front();
      to.runs.assign(files.begin() + 1, files.end());
      return true;
    };
    allow_blanks(app.add_option("--report", CLI::callback_t(store),
                                "Turn the JSON of earlier runs into one page")
                     ->type_name("PAGE.html RUN.json..."));
  }
  if (program.can_measure_links || !program.local_commands.empty()) {
    app.add_flag_callback(
        "--fail-on-finding", [&to] { to.fails_on_finding = true; },
        concat("Exit with code ", kExitFinding, " if a fault is found"));
  }
}

std::vector<std::string> given_flags(const CLI::App& app) {
  std::vector<std::string> given;
  for (const CLI::Option* option : app.parse_order()) given.push_back(option->get_name());
  return given;
}

void add_gloo_flags(CLI::App& app, GlooLine& to) {
  app.allow_extras();
  for (const GlooFlag& flag : gloo_flags()) {
    const std::string name(flag.name);
    if (app.get_option_no_throw(name) != nullptr) continue;
    const std::string help =
        concat(flag.help, flag.letter == '\0' ? "" : concat("; also -", flag.letter));
    const auto store = [&to, &flag](const std::string& text) { to.flags[flag.name] = text; };
    CLI::Option* option = flag.value.empty()
                              ? app.add_flag_callback(
                                    name, [store] { store(""); }, help)
                              : app.add_option_function<std::string>(name, store, help)
                                    ->type_name(std::string(flag.value))
                                    ->take_last();
    option->group("With the name of one of Gloo's benchmarks, such as allreduce_ring_chunked");
  }
}

// The name of Gloo's benchmark is the one word that no flag has consumed. It is not declared as a
// positional argument, because the value of a mistyped flag would then be missing from the error.
std::optional<std::string> benchmark_named(const CLI::App& app) {
  std::vector<std::string> left = app.remaining();
  std::erase(left, "--");
  if (left.empty()) return std::nullopt;
  if (left.size() > 1 || left.front().starts_with('-')) throw CLI::ExtrasError(left);
  return left.front();
}

// The error about a mistyped flag may quote a URL with a password that was meant for --store.
std::string hide_passwords(std::string message, std::span<const char* const> words) {
  for (const std::string_view word : words) {
    const std::size_t start = word.find("://");
    const std::size_t end = word.rfind('@');
    if (start == word.npos || end == word.npos || end < start) continue;
    const std::string_view secret = word.substr(start, end - start + 1);
    for (std::size_t at = 0; (at = message.find(secret, at)) != message.npos; ++at) {
      message.replace(at, secret.size(), "://***@");
    }
  }
  return message;
}

}  // namespace

std::optional<Arguments> parse_arguments(const Program& program, int argc,
                                         const char* const* argv) {
  Arguments arguments;
  arguments.bind = true;
  arguments.collectives = {Collective::allreduce};
  arguments.algorithm = program.algorithms.front();

  CLI::App app(concat("Times and checks the collectives of ", program.library, '.'), program.name);
  app.option_defaults()->ignore_case();
  app.set_version_flag("--version", concat(program.name, ' ', program.version));
  add_command_flags(app, program, arguments);
  add_workload_flags(app, program, arguments);
  if (program.can_enqueue) add_queueing_flags(app, arguments.work);
  add_group_flags(app, program, arguments);
  add_length_flags(app, arguments.length);
  app.add_flag_callback(
      "--slowest", [&arguments] { arguments.shows_slowest = true; },
      "Name the slowest rank of each row, and its host");
  const auto path = [](auto, const std::string& text) {
    return text.empty() ? std::string(kStandardOutput) : text;
  };
  add(app, "--json", "[FILE]", arguments.json, path, "Write JSON to FILE, or to standard output")
      ->expected(0, 1);
  if (program.is_tunable) {
    const auto file = [](auto flag, const std::string& text) {
      if (trim(text).empty()) refuse(flag, text, "the path of a file");
      return text;
    };
    add(app, "--tune", "FILE", arguments.tune, file,
        "Find the fastest algorithms here, and write them to FILE for GLOO_ROCM_TUNING");
  }

  const std::span typed(argv + 1, argv + argc);
  std::vector<std::string> words(typed.begin(), typed.end());
  GlooLine gloo_line;
  if (program.takes_gloo_lines) {
    words = expand_gloo_flags(
        typed, [&app](const auto& flag) { return app.get_option_no_throw(flag) != nullptr; });
    add_gloo_flags(app, gloo_line);
  }
  const auto was_given = [&app](const char* flag) { return app.count(flag) > 0; };

  try {
    // CLI11 expects the words in reverse order.
    app.parse(std::vector(words.rbegin(), words.rend()));
    arguments.starts_ranks = was_given("--ranks");
    gloo_line.benchmark = benchmark_named(app);
    arguments.command = command_of(given_flags(app));
    if (arguments.command == Command::sweep) {
      translate_gloo_line(gloo_line, was_given, arguments);
    } else if (gloo_line.benchmark && arguments.command != Command::info) {
      throw CLI::ExtrasError({*gloo_line.benchmark});
    }
  } catch (const CLI::Success& answer) {
    app.exit(answer);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw InvalidArgument(hide_passwords(error.what(), typed) + " (see --help)");
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(hide_passwords(error.what(), typed));
  }
  if (!program.local_commands.contains(arguments.command)) {
    complete_arguments(program, was_given, arguments);
  }
  return arguments;
}

}  // namespace gloo_rocm::bench
