#include "gloo_rocm/plan/tuning.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <limits>
#include <utility>

#include "support/hash.h"
#include "support/parse.h"

namespace gloo_rocm {
namespace {

constexpr std::string_view kTitle = "gloo_rocm tuning";
constexpr int kFormatVersion = 1;
constexpr std::string_view kEnd = "end";
constexpr std::array<std::string_view, 7> kColumns{"ranks",      "hosts", "links",    "memory",
                                                   "collective", "from",  "algorithm"};
constexpr std::array<std::string_view, 2> kMemories{"host", "device"};

// An editor may begin a UTF-8 file with this mark, and `cat` may then put it on any line.
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

std::string_view take_line(std::string_view& rest) {
  const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
  rest.remove_prefix(line.size());
  if (!rest.empty()) rest.remove_prefix(rest.starts_with("\r\n") ? 2 : 1);
  return line;
}

// Says what is wrong with a line. Tuning::parse() adds the file and the line's number.
template <class... Parts>
[[noreturn]] void fault(const Parts&... parts) {
  throw InvalidArgument(concat(parts..., "."));
}

void check_title(std::vector<std::string_view> words) {
  const std::optional<std::int64_t> version = to_integer(words.back());
  words.pop_back();
  if (!version || to_lower(join(words, " ")) != kTitle)
    fault("expected '", kTitle, " ", kFormatVersion, "', as gloo-rocm-bench --tune writes");
  if (version != kFormatVersion) {
    fault("its format is version ", *version, ", but gloo_rocm ", kVersion, " reads version ",
          kFormatVersion);
  }
}

}  // namespace

Tuning::RuleKey Tuning::add_rule(const std::vector<std::string_view>& words,
                                 std::optional<RuleKey> previous) {
  if (words.size() != kColumns.size())
    fault("it has ", words.size(), " words, but a rule has these: ", join(kColumns, ", "));
  const int ranks = parse_integer(kColumns[0], words[0], 1, std::numeric_limits<int>::max());
  const RuleKey key{ranks, parse_integer(kColumns[1], words[1], 1, ranks),
                    parse_choice(kColumns[2], words[2], kTuningLinks) == 1,
                    parse_choice(kColumns[3], words[3], kMemories) == 1,
                    parse_enum<Collective>(kColumns[4], words[4])};
  const std::int64_t from = to_integer(words[5]).value_or(-1);
  if (from < 0) refuse(kColumns[5], words[5], "a number of bytes");
  const auto algorithm = parse_enum<Algorithm>(kColumns[6], words[6]);
  if (key.hosts > 1 && !key.has_sockets) fault("shared memory does not join hosts");
  if (algorithm != Algorithm::automatic && find_algorithm(key.collective, algorithm) == nullptr)
    fault(name_of(key.collective), " has no algorithm ", name_of(algorithm));

  // A second list for the same key would mix two measurements.
  std::map<std::size_t, Algorithm>& rules = rules_[key];
  if (!rules.empty() && key != previous)
    fault("an earlier list has rules for the same ", name_of(key.collective), " already");
  if (!rules.empty() && std::cmp_less_equal(from, rules.rbegin()->first))
    fault("sizes must grow, but ", from, " follows ", rules.rbegin()->first);
  rules[from] = algorithm;
  return key;
}

Tuning Tuning::parse(const NamedFile& file, std::string_view text) {
  const bool has_nul = text.find('\0') != std::string_view::npos;
  Tuning tuning;
  enum class Place : std::uint8_t { start, in_section, after_section } place = Place::start;
  std::optional<RuleKey> previous;
  std::size_t number = 0;
  try {
    for (std::string_view rest = text; !rest.empty();) {
      std::string_view line = take_line(rest);
      ++number;
      if (line.find('\0') != std::string_view::npos)
        fault("it holds NUL bytes, so it is damaged, or is UTF-16 and not UTF-8");
      if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
      const std::vector<std::string_view> words = split(line.substr(0, line.find('#')), " \t,;");
      if (words.empty() || has_nul) continue;  // A later line's NUL is the fault to report.
      if (place != Place::in_section) {
        check_title(words);
        place = Place::in_section;
        previous.reset();
      } else if (words.size() == 1 && to_lower(words[0]) == kEnd) {
        place = Place::after_section;
      } else {
        previous = tuning.add_rule(words, previous);
      }
    }
    if (place == Place::start) fault("the file is empty");
    if (place == Place::in_section)
      fault("the file has been cut short: the line '", kEnd, "' is missing");
    return tuning;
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
      text += concat(key.ranks, " ", key.hosts, kTuningLinks[key.has_sockets ? 1 : 0],
                     kMemories[key.is_on_device ? 1 : 0], name_of(key.collective), from,
                     name_of(algorithm));
    }
  }
  return "a tuning file with the checksum " + fingerprint(text);
}

}  // namespace gloo_rocm
