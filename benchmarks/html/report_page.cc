#include "benchmarks/html/report_page.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "benchmarks/cli/values.h"
#include "benchmarks/html/comparison.h"
#include "benchmarks/html/curves.h"
#include "benchmarks/html/heat_map.h"
#include "benchmarks/html/page_head.h"
#include "support/descriptor.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace html {

namespace {

Markup heading_of(const Run& run) {
  return (run.links ? Markup(concat("Run ", run.number)) : legend_of(run.number)) + ": " + run.file;
}

// "node1 (0–3), node2 (4, 6)"
std::string describe_hosts(const Run& run) {
  if (!run.lists_hosts) return concat(run.host_of(0), " (rank 0)");
  std::vector<std::string> names;
  std::map<std::string, std::vector<std::pair<std::uint64_t, std::uint64_t>>> ranges;
  for (const auto& [rank, name] : run.host_of_rank) {
    auto& own = ranges[name];
    if (own.empty()) names.push_back(name);
    if (own.empty() || own.back().second + 1 != rank) own.emplace_back(rank, rank);
    own.back().second = rank;
  }
  const auto describe = [](const auto& range) {
    return concat(range.first, range.first == range.second ? "" : concat("–", range.second));
  };
  return join(names, ", ", [&](const std::string& name) {
    return concat(name, " (", join(ranges[name], ", ", describe), ')');
  });
}

std::size_t count_wrong_rows(const Run& run) {
  return std::ranges::count_if(run.results, [](const Result& row) { return row.wrong > 0U; });
}

Markup summarize(const Run& run) {
  Markup facts;
  const auto add = [&facts](const char* name, const Markup& value) {
    if (!value.empty()) facts += tag("dt", name) + tag("dd", value);
  };
  add("Date", run.date);
  add("Library", run.library);
  add("Hosts", describe_hosts(run));
  add("GPU", run.gpu);
  add("Settings", styled("span", "note", join(run.settings, ", ", [](const auto& setting) {
                           return concat(setting.first, '=', setting.second);
                         })));
  const auto checked =
      std::ranges::count_if(run.results, [](const Result& row) { return row.wrong.has_value(); });
  if (const std::size_t wrong = count_wrong_rows(run)) {
    add("Results",
        styled("b", "worse", concat("wrong in ", wrong, " of ", run.results.size(), " rows")));
  } else if (!run.links) {
    add("Results", checked == 0
                       ? "not checked"
                       : concat("right in ", checked, " of ", run.results.size(), " rows"));
  }
  return tag("article", tag("h3", heading_of(run)) + tag("dl", facts));
}

Markup show_links(const Run& run) {
  const LinkMatrices& links = *run.links;
  Markup findings;
  for (const LinkFinding& finding : links.findings) findings += tag("li", tag("b", finding.text));
  return tag(
      "section",
      tag("h2", concat("Links in run ", run.number, ": ", run.file)) +
          (findings.empty() ? tag("p", "No findings.") : tag("ul", findings)) +
          styled("div", "columns",
                 draw_heat_map(links, links.bandwidth) + draw_heat_map(links, links.latency)) +
          styled("p", "note",
                 "Rows send and columns receive. A frame marks a finding, and a blank cell was not "
                 "measured."));
}

Markup list_results(const Run& run, const std::vector<const Result*>& results) {
  std::vector<std::vector<Markup>> lines;
  bool has_wrong = false;
  for (const Result* row : results) {
    Markup wrong = row->wrong ? concat(*row->wrong) : "not checked";
    if (row->wrong > 0U) {
      wrong = styled("b", "worse", wrong);
      has_wrong = true;
    }
    const auto& slowest = row->slowest_rank;
    lines.push_back({format_size(row->bytes), row->algorithm, figure(row->median), figure(row->p99),
                     figure(row->mean), figure(row->fastest_mean), figure(row->queue_time),
                     figure(row->bus_bandwidth), slowest ? concat(*slowest) : "",
                     slowest ? run.host_of(*slowest) : "", wrong});
  }
  const Markup content =
      tag("summary", concat("Rows of run ", run.number)) +
      table({"size", "algorithm", "median µs", "p99 µs", "mean µs", "fastest rank's mean",
             "queue µs", "busbw GB/s", "slowest rank", "its host", "wrong"},
            lines);
  return has_wrong ? tag("details", content, {{"open", ""}}) : tag("details", content);
}

Markup show_collectives(const std::vector<Run>& runs) {
  std::vector<std::string> names;
  std::map<std::string, Series> collectives;
  for (const Run& run : runs) {
    for (const Result& result : run.results) {
      if (!collectives.contains(result.collective)) names.push_back(result.collective);
      collectives[result.collective][run.number].push_back(&result);
    }
  }
  Markup sections;
  for (const std::string& name : names) {
    Markup legend;
    Markup tables;
    for (const auto& [number, results] : collectives[name]) {
      legend += tag("span", heading_of(runs[number - 1]));
      tables += list_results(runs[number - 1], results);
    }
    sections += tag("section", tag("h2", name) + styled("p", "legend", legend) +
                                   draw_curves(collectives[name]) + tables);
  }
  return sections;
}

std::string render_page(const std::vector<Run>& runs) {
  Markup alerts;
  Markup summaries;
  Markup changes;
  Markup links;
  // A sweep and a run of --links have no figure in common, so each kind has its own first run.
  std::map<bool, const Run*> first_of_kind;
  for (const Run& run : runs) {
    if (count_wrong_rows(run) > 0) {
      alerts += styled("p", "alert",
                       concat("Run ", run.number, " (", run.file, ") computed wrong elements."));
    }
    summaries += summarize(run);
    const auto [first, is_first] = first_of_kind.emplace(run.links.has_value(), &run);
    if (!is_first) changes += compare_runs(*first->second, run);
    if (run.links) links += show_links(run);
  }
  const std::string title = "gloo-rocm-bench report";
  const Markup body = tag("h1", title) + alerts + styled("div", "columns", summaries) + changes +
                      links + show_collectives(runs);
  return concat(kPageHead, (tag("title", title) + tag("body", body)).source(), "</html>\n");
}

}  // namespace

}  // namespace html

void write_report(const std::string& page, const std::vector<std::string>& runs) {
  constexpr const char* kUsage =
      "Name the page first and the runs after it: --report page.html run.json";
  // Every input that can be read is JSON, so this also covers the other names of an input.
  if (to_lower(page).ends_with(".json") || html::is_json_file(page)) {
    throw InvalidArgument(
        concat("--report will not write its page over the JSON file ", page, ". ", kUsage));
  }
  if (page.empty() || page == "-" || runs.empty())
    throw InvalidArgument(concat("--report needs a page and at least one run. ", kUsage));
  std::vector<html::Run> loaded;
  for (const std::string& path : runs) loaded.push_back(html::read_run(path, loaded.size() + 1));
  const std::string text = html::render_page(loaded);

  std::ofstream file(page);
  if (file) file << text << std::flush;
  if (!file) throw_system_error(concat("--report cannot write ", page));
}

}  // namespace gloo_rocm::bench
