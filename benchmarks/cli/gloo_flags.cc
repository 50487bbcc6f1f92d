#include "benchmarks/cli/gloo_flags.h"

#include <algorithm>
#include <array>
#include <optional>

#include "support/parse.h"

namespace gloo_rocm::bench {

namespace {

constexpr auto kGlooFlags = std::to_array<GlooFlag>({
    {"--size", "N", "The number of ranks", "--ranks", 's'},
    {"--rank", "RANK", "This process's rank (default 0)", "--ranks", 'r'},
    {"--redis-host", "HOST", "Meet in this Redis server", "--store", 'h'},
    {"--redis-port", "PORT", "Its port (default 6379)", "--store", 'p'},
    {"--shared-path", "PATH", "Meet in this directory", "--store"},
    {"--prefix", "TEXT", "Keeps runs apart that meet in one place", "--store", 'x'},
    {"--transport", "NAME", "", "--transport", 't'},
    {"--tcp-device", "LIST", "The first is the interface to listen on"},
    {"--cert", "FILE", "This rank's certificate for TLS"},
    {"--pkey", "FILE", "Its private key"},
    {"--ca-file", "FILE", "The CAs to trust"},
    {"--ca-path", "PATH", "A directory of them"},
    {"--elements", "N", "Per buffer, or -1 (default) for 100 to 5000000", "--sizes"},
    {"--inputs", "N", "Buffers per rank (default 1)", "--replicas"},
    {"--halfprecision", "", "float16 instead of float32", "--type"},
    {"--iteration-count", "N", "Timed calls per size", "--iterations"},
    {"--iteration-time", "TIME", "Time per size, if there is no count (default 2s)", "--time"},
    {"--warmup-iters", "N", "Untimed calls per size (default 5)", "--warmup"},
    {"--no-verify", "", "Do not check the results"},
    {"--verify", "", "Check them (default)", "--no-check"},
    {"--nanos", "", "Show the table's times in nanoseconds"},
    {"--threads", "N", "Only 1"},
    {"--base", "N", "Of allreduce_bcube: only 2"},
    {"--destinations", "N", "Of pairwise_exchange: only 1"},
    {"--messages", "N", "Per iteration of the two stress benchmarks (default 10000)"},
    {"--sync", "BOOL", "No effect"},
    {"--busy-poll", "BOOL", "No effect"},
    {"--show-all-errors", "", "No effect"},
    {"--ib-device", "LIST", "The RDMA cards to use"},
    {"--ib-port", "PORT", "No effect"},
    {"--ib-index", "N", "No effect"},
    {"--gpudirect", "", "No effect"},
});

// The flag of this name, or else the only flag that begins with `name`.
const GlooFlag* flag_named(std::string_view name) {
  const auto exact = std::ranges::find(kGlooFlags, name, &GlooFlag::name);
  if (exact != kGlooFlags.end()) return &*exact;
  const auto has_prefix = [name](const GlooFlag& flag) { return flag.name.starts_with(name); };
  if (std::ranges::count_if(kGlooFlags, has_prefix) != 1) return nullptr;
  return &*std::ranges::find_if(kGlooFlags, has_prefix);
}

struct TypedFlag {
  const GlooFlag* flag = nullptr;
  std::optional<std::string> value{};  // Set if the value is in the same word as the flag.
};

TypedFlag read_long_flag(const std::string& word,
                         const std::function<bool(const std::string&)>& is_own) {
  const std::size_t equals = word.find('=');
  const std::string name = to_lower(word.substr(0, equals));
  TypedFlag typed{is_own(name) ? nullptr : flag_named(name)};
  if (equals != word.npos) typed.value = word.substr(equals + 1);
  return typed;
}

TypedFlag read_short_flag(const std::string& word) {
  if (word.size() < 2 || word[0] != '-') return {};
  const auto found = std::ranges::find(kGlooFlags, word[1], &GlooFlag::letter);
  TypedFlag typed{found == kGlooFlags.end() ? nullptr : &*found};
  if (word.size() > 2) typed.value = word.substr(2);
  return typed;
}

// Gloo's -h takes a Redis host, and its line also names a benchmark. Any other -h asks for help.
bool asks_for_help(std::span<const char* const> words, std::size_t at) {
  return std::string_view(words[at]) == "-h" &&
         (at + 1 == words.size() || words[at + 1][0] == '-' || words.size() == 2);
}

}  // namespace

std::span<const GlooFlag> gloo_flags() {
  return kGlooFlags;
}

std::vector<std::string> expand_gloo_flags(std::span<const char* const> words,
                                           const std::function<bool(const std::string&)>& is_own) {
  std::vector<std::string> expanded;
  for (std::size_t at = 0; at < words.size(); ++at) {
    const std::string word = words[at];
    const auto [flag, value] =
        word.starts_with("--") ? read_long_flag(word, is_own) : read_short_flag(word);
    if (flag == nullptr || asks_for_help(words, at) || (value && flag->value.empty())) {
      expanded.push_back(word);
      continue;
    }
    expanded.emplace_back(flag->name);
    if (value) {
      expanded.push_back(*value);
    } else if (!flag->value.empty() && at + 1 < words.size()) {
      expanded.emplace_back(words[++at]);
    }
  }
  return expanded;
}

}  // namespace gloo_rocm::bench
