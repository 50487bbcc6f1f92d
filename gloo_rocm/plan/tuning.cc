#include "gloo_rocm/plan/tuning.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <limits>
#include <optional>
#include <utility>

#include "support/parse.h"

namespace gloo_rocm {

using Format = TuningFormat;

namespace {

// Editors may begin a file with one. The last two are UTF-16's.
constexpr std::array<std::string_view, 3> kByteOrderMarks{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"};

// If a stretch has been zeroed, makes its line the last. UTF-16 has NULs too, but no three in a
// row.
bool cut_at_hole(std::string& text) {
  const bool is_utf16 = text.find('\0') < 2 || text.find(kByteOrderMarks[1]) != std::string::npos ||
                        text.find(kByteOrderMarks[2]) != std::string::npos;
  const std::size_t hole = text.find(std::string(is_utf16 ? 3 : 1, '\0'));
  if (hole == std::string::npos) return false;
  text.resize(hole + 1);
  text.back() = ' ';
  return true;
}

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
    if (!is_in_part_) return read_title(words);
    if (words.size() > 1 || to_lower(words[0]) != Format::kEnd) return read_rule(words);
    is_in_part_ = false;
    has_part_ = true;
    subject_.reset();
  }

  Tuning finish() {
    if (is_in_part_) fault("the file has been cut short: the line '", Format::kEnd, "' is missing");
    if (!has_part_) fault("the file is empty");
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
    is_in_part_ = true;
  }

  void read_rule(const std::vector<std::string_view>& words) {
    const auto& columns = Format::kColumns;
    if (words.size() != columns.size())
      fault("it has ", words.size(), " words, but a rule has these: ", join(columns, ", "));
    const int ranks = parse_integer(columns[0], words[0], 1, std::numeric_limits<int>::max());
    const Subject subject{ranks, parse_integer(columns[1], words[1], 1, ranks),
                          parse_choice(columns[2], words[2], Format::kLinks) == 1,
                          parse_choice(columns[3], words[3], Format::kMemories) == 1,
                          parse_enum<Collective>(columns[4], words[4])};
    const std::int64_t from = to_integer(words[5]).value_or(-1);
    if (from < 0) refuse(columns[5], words[5], "a number of bytes");
    const auto algorithm = parse_enum<Algorithm>(columns[6], words[6]);
    if (subject.hosts > 1 && !subject.has_sockets) fault("shared memory does not join hosts");
    if (algorithm != Algorithm::automatic &&
        find_algorithm(subject.collective, algorithm) == nullptr)
      fault(name_of(subject.collective), " has no algorithm ", name_of(algorithm));
    add(subject, static_cast<std::size_t>(from), algorithm);
  }

  // Two measurements of one thing would otherwise be mixed.
  void add(const Subject& subject, std::size_t from, Algorithm algorithm) {
    std::map<std::size_t, Algorithm>& rules = tuning_.rules_[subject];
    if (!rules.empty() && subject != subject_)
      fault("an earlier list has rules for the same ", name_of(subject.collective), " already");
    if (!rules.empty() && from <= rules.rbegin()->first)
      fault("sizes must grow, but ", from, " follows ", rules.rbegin()->first);
    rules[from] = algorithm;
    subject_ = subject;
  }

  Tuning tuning_;
  bool is_in_part_ = false;
  bool has_part_ = false;
  std::optional<Subject> subject_;  // Of the last rule.
};

Tuning Tuning::parse(const NamedFile& file, std::string text) {
  const bool has_hole = cut_at_hole(text);
  std::erase(text, '\0');
  Parser parser;
  std::size_t number = 0;
  try {
    for (std::string_view rest = text; !rest.empty();) {
      std::string_view line = take_line(rest);
      ++number;
      if (has_hole && rest.empty())
        throw InvalidArgument("it holds NUL bytes, as a file does that was not written whole.");
      for (const std::string_view mark : kByteOrderMarks) {
        if (line.starts_with(mark)) line.remove_prefix(mark.size());
      }
      parser.read(line);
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
    const Subject& subject = rule.first;
    return subject.ranks == topology.size && subject.hosts == topology.hosts.count() &&
           subject.has_sockets == topology.has_sockets;
  });
}

// FNV-1a. Ranks must not be mistaken about their files, but need no defence against each other.
std::string Tuning::describe() const {
  if (rules_.empty()) return "no tuning";
  std::uint64_t digest = 0xcbf29ce484222325;
  for (const auto& [subject, rules] : rules_) {
    for (const auto& [from, algorithm] : rules) {
      for (const char letter :
           concat(subject.ranks, " ", subject.hosts, Format::kLinks[subject.has_sockets ? 1 : 0],
                  Format::kMemories[subject.is_on_device ? 1 : 0], name_of(subject.collective),
                  from, name_of(algorithm))) {
        digest = (digest ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
      }
    }
  }
  return concat("a tuning file with the checksum ", digest % 10'000'000'000);
}

}  // namespace gloo_rocm
