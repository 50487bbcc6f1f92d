#include "gloo_rocm/plan/tuning.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <limits>
#include <optional>
#include <utility>

#include "support/parse.h"
#include "support/sha256.h"

namespace gloo_rocm {

using Format = TuningFormat;

namespace {

// An editor may begin a UTF-8 file with this mark, and `cat` may then put it on any line.
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

std::string_view take_line(std::string_view& rest) {
  const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
  rest.remove_prefix(line.size());
  if (!rest.empty()) rest.remove_prefix(rest.starts_with("\r\n") ? 2 : 1);
  return line;
}

}  // namespace

// Each method throws InvalidArgument with what is wrong with the line.
class Tuning::Parser {
 public:
  void read(std::string_view line) {
    const std::vector<std::string_view> words = split(line.substr(0, line.find('#')), " \t,;");
    if (words.empty()) return;
    if (!is_in_section_) return read_title(words);
    if (words.size() > 1 || to_lower(words[0]) != Format::kEnd) return read_rule(words);
    is_in_section_ = false;
    has_section_ = true;
    last_key_.reset();
  }

  Tuning finish() {
    if (is_in_section_)
      fault("the file has been cut short: the line '", Format::kEnd, "' is missing");
    if (!has_section_) fault("the file is empty");
    return std::move(tuning_);
  }

 private:
  template <class... Parts>
  [[noreturn]] static void fault(const Parts&... parts) {
    throw InvalidArgument(concat(parts..., "."));
  }

  void read_title(std::vector<std::string_view> words) {
    const std::optional<std::int64_t> version = to_integer(words.back());
    words.pop_back();
    if (!version || to_lower(join(words, " ")) != Format::kTitle)
      fault("expected '", Format::kTitle, " ", Format::kVersion,
            "', as gloo-rocm-bench --tune writes");
    if (version != Format::kVersion) {
      fault("its format is version ", *version, ", but gloo_rocm ", kVersion, " reads version ",
            Format::kVersion);
    }
    is_in_section_ = true;
  }

  void read_rule(const std::vector<std::string_view>& words) {
    const auto& columns = Format::kColumns;
    if (words.size() != columns.size())
      fault("it has ", words.size(), " words, but a rule has these: ", join(columns, ", "));
    const int ranks = parse_integer(columns[0], words[0], 1, std::numeric_limits<int>::max());
    const RuleKey key{ranks, parse_integer(columns[1], words[1], 1, ranks),
                      parse_choice(columns[2], words[2], Format::kLinks) == 1,
                      parse_choice(columns[3], words[3], Format::kMemories) == 1,
                      parse_enum<Collective>(columns[4], words[4])};
    const std::int64_t from = to_integer(words[5]).value_or(-1);
    if (from < 0) refuse(columns[5], words[5], "a number of bytes");
    const auto algorithm = parse_enum<Algorithm>(columns[6], words[6]);
    if (key.hosts > 1 && !key.has_sockets) fault("shared memory does not join hosts");
    if (algorithm != Algorithm::automatic && find_algorithm(key.collective, algorithm) == nullptr)
      fault(name_of(key.collective), " has no algorithm ", name_of(algorithm));
    add(key, static_cast<std::size_t>(from), algorithm);
  }

  // Refuses a second list for the same key, which would mix two measurements.
  void add(const RuleKey& key, std::size_t from, Algorithm algorithm) {
    std::map<std::size_t, Algorithm>& rules = tuning_.rules_[key];
    if (!rules.empty() && key != last_key_)
      fault("an earlier list has rules for the same ", name_of(key.collective), " already");
    if (!rules.empty() && from <= rules.rbegin()->first)
      fault("sizes must grow, but ", from, " follows ", rules.rbegin()->first);
    rules[from] = algorithm;
    last_key_ = key;
  }

  Tuning tuning_;
  bool is_in_section_ = false;
  bool has_section_ = false;
  std::optional<RuleKey> last_key_;  // The key of the previous rule.
};

Tuning Tuning::parse(const NamedFile& file, std::string_view text) {
  const bool has_nul = text.find('\0') != std::string_view::npos;
  Parser parser;
  std::size_t number = 0;
  try {
    for (std::string_view rest = text; !rest.empty();) {
      std::string_view line = take_line(rest);
      ++number;
      if (line.find('\0') != std::string_view::npos)
        throw InvalidArgument("it holds NUL bytes, so it is damaged, or is UTF-16 and not UTF-8.");
      if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
      if (!has_nul) parser.read(line);  // Otherwise the NUL is the fault to report.
    }
    return parser.finish();
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(concat(file.setting, "=", file.path, ", line ",
                                 std::max<std::size_t>(number, 1), ": ", error.what()));
  }
}

Algorithm Tuning::choose(const CallTraits& traits, const Topology& topology) const {
  const Algorithm usual = choose_algorithm(traits, topology);
  const auto rules = rules_.find({topology.size, topology.hosts.count(), topology.has_sockets,
                                  traits.is_on_device, traits.collective});
  // In a pairwise call, ranks know different sizes.
  if (rules == rules_.end() || traits.is_pairwise()) return usual;
  const auto next = rules->second.upper_bound(traits.bytes);
  if (next == rules->second.begin()) return usual;
  const AlgorithmEntry* tuned = find_algorithm(traits.collective, std::prev(next)->second);
  if (tuned == nullptr || !traits.allows(*tuned)) return usual;
  const bool loosens = has_operator(traits.collective) &&
                       tuned->order > find_algorithm(traits.collective, usual)->order;
  return loosens ? usual : tuned->algorithm;
}

bool Tuning::is_for_others_than(const Topology& topology) const {
  return !rules_.empty() && std::ranges::none_of(rules_, [&topology](const auto& rule) {
    const RuleKey& key = rule.first;
    return key.ranks == topology.size && key.hosts == topology.hosts.count() &&
           key.has_sockets == topology.has_sockets;
  });
}

std::string Tuning::describe() const {
  if (rules_.empty()) return "no tuning";
  std::string text;
  for (const auto& [key, rules] : rules_) {
    for (const auto& [from, algorithm] : rules) {
      text += concat(key.ranks, " ", key.hosts, Format::kLinks[key.has_sockets ? 1 : 0],
                     Format::kMemories[key.is_on_device ? 1 : 0], name_of(key.collective), from,
                     name_of(algorithm));
    }
  }
  return "a tuning file with the checksum " + fingerprint(text);
}

}  // namespace gloo_rocm
