#include "benchmarks/html/comparison.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "benchmarks/cli/values.h"
#include "support/text.h"

namespace gloo_rocm::bench::html {

namespace {

// Smaller differences are taken for noise. A link's latency depends on wake-ups, so it varies more.
constexpr double kLeastChange = 1.25;
constexpr double kLeastLatencyChange = 1.5;
constexpr double kLeastMicroseconds = 0.1;

constexpr std::size_t kMostLinksListed = 50;

using Lines = std::vector<std::vector<Markup>>;

std::string name_of_run(const Run& run) {
  return concat("Run ", run.number);
}

// 1 if slower, -1 if faster, and 0 for noise.
int direction(double before, double after) {
  if (std::abs(after - before) < kLeastMicroseconds) return 0;
  return after >= before * kLeastChange ? 1 : before >= after * kLeastChange ? -1 : 0;
}

Markup verdict(bool is_slower) {
  return is_slower ? styled("b", "worse", "▲ slower") : styled("b", "better", "▼ faster");
}

std::string ratio(double before, double after) {
  return before > 1e-9 ? figure(after / before) + "×" : "";
}

std::string hosts_missing_from(const Run& other, const Run& run) {
  std::set<std::string> names;
  for (const auto& [rank, name] : run.host_of_rank) names.insert(name);
  for (const auto& [rank, name] : other.host_of_rank) names.erase(name);
  return join(names, ", ");
}

Markup compare_setup(const Run& before, const Run& after) {
  Lines lines;
  const auto add = [&](const std::string& name, const std::string& left, const std::string& right) {
    const auto cell = [](const std::string& text) {
      return styled("div", "wrap", text.empty() ? "none" : text);
    };
    if (left != right) lines.push_back({name, cell(left), cell(right)});
  };
  add("library", before.library, after.library);
  add("GPU", before.gpu, after.gpu);
  if (before.lists_hosts && after.lists_hosts) {
    add("hosts in this run only", hosts_missing_from(after, before),
        hosts_missing_from(before, after));
  } else {
    add("host of rank 0", before.host_of(0), after.host_of(0));
  }
  std::map<std::string, std::string> all = before.settings;
  all.insert(after.settings.begin(), after.settings.end());
  for (const auto& [name, any] : all) {
    const auto value = [&key = name](const Run& run) {
      return run.settings.contains(key) ? run.settings.at(key) : "";
    };
    // An older file lacks the settings of later features, which were therefore off.
    const bool is_in_both = before.settings.contains(name) && after.settings.contains(name);
    if (is_in_both || any != "false") add(name, value(before), value(after));
  }
  if (lines.empty()) return tag("p", "The library, the hosts and the settings are the same.");
  return table({"differs", name_of_run(before), name_of_run(after)}, lines);
}

Markup compare_results(const Run& before, const Run& after) {
  std::multimap<std::pair<std::string, std::uint64_t>, const Result*> unmatched;
  for (const Result& right : after.results)
    unmatched.insert({{right.collective, right.bytes}, &right});
  Lines changed;
  Lines lines;
  const auto add_single = [&](const Result& result, const Run& run) {
    const std::string time = figure(result.time());
    lines.push_back({result.collective, format_size(result.bytes), result.statistic(),
                     &run == &before ? time : "", &run == &after ? time : "", "",
                     concat("only in run ", run.number), result.algorithm});
  };
  std::map<int, int> counts;
  int unclear = 0;
  for (const Result& left : before.results) {
    const std::pair key{left.collective, left.bytes};
    const auto match = unmatched.lower_bound(key);
    if (match == unmatched.end() || match->first != key) {
      add_single(left, before);
      continue;
    }
    const Result& right = *unmatched.extract(match).mapped();
    // One interruption moves the mean, and calls that alternate between two times move the median.
    const int by_median = direction(left.median, right.median);
    const bool is_clear = by_median == direction(left.mean, right.mean);
    const int change = is_clear ? by_median : 0;
    ++(is_clear ? counts[change] : unclear);
    Markup remark = change != 0 ? verdict(change > 0) : "";
    if (!is_clear) {
      remark = styled("span", "note",
                      concat("unclear: median ", ratio(left.median, right.median), ", mean ",
                             ratio(left.mean, right.mean)));
    }
    const bool is_same_algorithm = left.algorithm == right.algorithm;
    lines.push_back({left.collective, format_size(left.bytes), left.statistic(),
                     figure(left.time()), figure(right.time()), ratio(left.time(), right.time()),
                     remark,
                     is_same_algorithm ? left.algorithm
                                       : tag("b", concat(left.algorithm, " → ", right.algorithm))});
    if (change != 0 || !is_same_algorithm) changed.push_back(lines.back());
  }
  for (const auto& [key, result] : unmatched) add_single(*result, after);

  const std::vector<Markup> titles{
      "collective", "size",   "time",     name_of_run(before) + " µs", name_of_run(after) + " µs",
      "ratio",      "change", "algorithm"};
  const std::size_t singles = lines.size() - counts[1] - counts[-1] - counts[0] - unclear;
  return tag("p", concat("Rows: ", counts[1], " slower, ", counts[-1], " faster, ", counts[0],
                         " unchanged, ", unclear, " unclear, ", singles, " in one run only.")) +
         table(titles, changed) +
         tag("details", tag("summary", "All rows side by side") + table(titles, lines));
}

// For each end of `after`, its index in `before`.
using Matches = std::vector<std::optional<std::size_t>>;

template <class Key>
Matches match_ends(const LinkMatrices& before, const LinkMatrices& after, Key LinkEnd::* key) {
  std::map<Key, std::optional<std::size_t>> index;
  for (std::size_t i = 0; i < before.ends.size(); ++i) index[before.ends[i].*key] = i;
  Matches matches;
  for (const LinkEnd& end : after.ends) matches.push_back(index[end.*key]);
  return matches;
}

// A finding's text holds figures, so its kind and its ends identify it.
Markup compare_findings(const LinkMatrices& before, const LinkMatrices& after,
                        const Matches& matches) {
  using End = std::optional<std::size_t>;
  using Identity = std::tuple<std::string, End, End>;
  std::set<Identity> earlier;
  std::set<Identity> later;
  for (const LinkFinding& old : before.findings) earlier.emplace(old.kind, old.from, old.to);
  const auto in_before = [&](End end) { return end ? End(matches[*end].value_or(SIZE_MAX)) : end; };
  Markup items;
  for (const LinkFinding& finding : after.findings) {
    const Identity identity{finding.kind, in_before(finding.from), in_before(finding.to)};
    later.insert(identity);
    if (!earlier.contains(identity))
      items += tag("li", styled("b", "worse", "New: ") + finding.text);
  }
  const std::set<End> remaining(matches.begin(), matches.end());
  const auto remains = [&remaining](End end) { return !end || remaining.contains(end); };
  for (const LinkFinding& old : before.findings) {
    if (later.contains({old.kind, old.from, old.to})) continue;
    const bool is_measured = remains(old.from) && remains(old.to);
    items += tag(
        "li", (is_measured ? styled("b", "better", "Gone: ") : tag("b", "Not measured again: ")) +
                  old.text);
  }
  return items.empty() ? tag("p", "No finding came or went.") : tag("ul", items);
}

Markup compare_matrix(const Run& before, const Run& after, const Matches& matches,
                      Matrix LinkMatrices::* which) {
  struct Change {
    double factor;
    std::size_t from, to;
    double left, right;
  };
  const Matrix& old = (*before.links).*which;
  const Matrix& matrix = (*after.links).*which;
  std::vector<Change> changes;
  std::size_t compared = 0;
  for (std::size_t from = 0; from < matches.size(); ++from) {
    for (std::size_t to = 0; to < matches.size(); ++to) {
      if (!matches[from] || !matches[to]) continue;
      const std::optional<double> left = old.values[*matches[from]][*matches[to]];
      const std::optional<double> right = matrix.values[from][to];
      if (!left || !right) continue;
      ++compared;
      const double factor =
          std::max(matrix.slowdown(*left, *right), matrix.slowdown(*right, *left));
      const bool has_changed = matrix.is_time
                                   ? factor >= kLeastLatencyChange && direction(*left, *right) != 0
                                   : factor >= kLeastChange;
      if (has_changed) changes.push_back({factor, from, to, *left, *right});
    }
  }
  std::string summary = concat(matrix.name, " changed on ", changes.size(), " of the ", compared,
                               " links that both runs measured.");
  std::ranges::sort(changes, std::greater(), &Change::factor);
  if (changes.size() > kMostLinksListed) {
    changes.resize(kMostLinksListed);
    summary += concat(" These are the ", kMostLinksListed, " largest changes.");
  }
  Lines lines;
  for (const auto& [factor, from, to, left, right] : changes) {
    const std::vector<LinkEnd>& ends = after.links->ends;
    lines.push_back({styled("div", "wrap", concat(ends[from].label, " → ", ends[to].label)),
                     figure(left), figure(right), ratio(left, right),
                     verdict(matrix.slowdown(right, left) > 1)});
  }
  return tag("div", tag("p", summary) +
                        table({"link", concat(name_of_run(before), ' ', matrix.unit),
                               concat(name_of_run(after), ' ', matrix.unit), "ratio", "change"},
                              lines));
}

Markup compare_links(const Run& before, const Run& after) {
  Markup note;
  Matches matches = match_ends(*before.links, *after.links, &LinkEnd::key);
  if (std::ssize(matches) - std::ranges::count(matches, std::optional<std::size_t>()) < 2) {
    matches = match_ends(*before.links, *after.links, &LinkEnd::rank);
    note = tag("p", "The runs have no pair of hosts in common, so links are matched by rank.");
  }
  return note + compare_findings(*before.links, *after.links, matches) +
         styled("div", "columns",
                compare_matrix(before, after, matches, &LinkMatrices::bandwidth) +
                    compare_matrix(before, after, matches, &LinkMatrices::latency));
}

}  // namespace

Markup compare_runs(const Run& before, const Run& after) {
  const std::string rule =
      after.links ? concat("A link has changed if its bandwidth differs by ", figure(kLeastChange),
                           "× or its latency by ", figure(kLeastLatencyChange), "×.")
                  : concat("A row has changed if both its median and its mean differ by ",
                           figure(kLeastChange), "×.");
  return tag(
      "section",
      tag("h2", concat("What changed from run ", before.number, " to run ", after.number)) +
          compare_setup(before, after) +
          (after.links ? compare_links(before, after) : compare_results(before, after)) +
          styled(
              "p", "note",
              rule +
                  " A busy machine varies by more, so repeat a run before you rely on a change."));
}

}  // namespace gloo_rocm::bench::html
