#include "benchmarks/html/heat_map.h"

#include <algorithm>
#include <array>

#include "support/text.h"

namespace gloo_rocm::bench::html {

namespace {

// A colour stands for a fixed slowdown against the median link, so an even network looks even. A
// scale from the best link to the worst would turn noise into a pattern.
struct Shade {
  double below;
  const char* meaning;
};
constexpr auto kShades = std::to_array<Shade>({{1 / 1.25, "better"},
                                               {1.25, "within 1.25×"},
                                               {2, "1.25–2× worse"},
                                               {4, "2–4×"},
                                               {8, "4–8×"},
                                               {0, "over 8×"}});

constexpr std::size_t kFirstBadShade = 3;
constexpr std::size_t kMostWithFigures = 16;
constexpr std::size_t kMostWithTooltips = 64;
constexpr std::size_t kLongestLabel = 20;
constexpr std::size_t kLineHeight = 12;

// Of the two middle values, the better one: between two hosts, the slow direction stands out.
std::optional<double> median_link(const Matrix& matrix) {
  std::vector<double> all;
  for (const auto& sender : matrix.values) {
    for (const std::optional<double>& value : sender) {
      if (value) all.push_back(*value);
    }
  }
  if (all.empty()) return std::nullopt;
  const std::size_t middle = (all.size() - (matrix.is_time ? 1 : 0)) / 2;
  std::ranges::nth_element(all, all.begin() + middle);
  return all[middle];
}

std::string rectangle(std::size_t x, std::size_t y, std::size_t width, std::size_t height) {
  return concat('M', x, ' ', y, 'h', width, 'v', height, "h-", width, 'z');
}

double centre_of(std::size_t index, std::size_t side) {
  return static_cast<double>((2 * index + 1) * side) / 2;
}

std::size_t shade_of(double slowdown) {
  const auto includes = [slowdown](const Shade& shade) { return slowdown < shade.below; };
  return std::find_if(kShades.begin(), kShades.end() - 1, includes) - kShades.begin();
}

// An element for each link among hundreds of hosts would stall a browser. So in a large map only a
// limited number of bad links have a tooltip, and the other links share one path for each shade.
Markup draw_cells(const LinkMatrices& links, const Matrix& matrix, double median,
                  std::size_t side) {
  const std::size_t size = links.ends.size();
  const bool is_large = size > kMostWithTooltips;
  std::size_t tooltips_left = kMostWithTooltips * kMostWithTooltips;
  std::array<std::string, kShades.size()> paths;
  Markup cells;
  for (std::size_t from = 0; from < size; ++from) {
    const auto& values = matrix.values[from];
    const auto shade_at = [&](std::size_t to) {
      return shade_of(matrix.slowdown(*values[to], median));
    };
    for (std::size_t to = 0; to < size; ++to) {
      if (!values[to]) continue;
      const std::size_t shade = shade_at(to);
      if (is_large && (shade < kFirstBadShade || tooltips_left == 0)) {
        const std::size_t first = to;
        while (to + 1 < size && values[to + 1] && shade_at(to + 1) == shade) ++to;
        paths[shade] += rectangle(first * side, from * side, (to + 1 - first) * side, side);
        continue;
      }
      --tooltips_left;
      const std::size_t inner = is_large ? side : side - 1;
      const std::string value = figure(values[to]);
      Markup cell = tag("title", concat(links.ends[from].label, " → ", links.ends[to].label, ": ",
                                        value, ' ', matrix.unit)) +
                    tag("path", {}, {{"d", rectangle(to * side, from * side, inner, inner)}});
      if (size <= kMostWithFigures)
        cell += svg_text(centre_of(to, side), centre_of(from, side), "middle", value);
      cells += styled("g", concat("shade", shade), cell);
    }
  }
  for (std::size_t shade = 0; shade < paths.size(); ++shade) {
    if (paths[shade].empty()) continue;
    cells += tag("path", {}, {{"class", concat("shade", shade)}, {"d", paths[shade]}});
  }
  return cells;
}

// Hosts tend to share their domain, so a long name loses that first.
std::string axis_label(std::string label) {
  const std::size_t dot = label.find('.');
  if (label.size() > kLongestLabel && dot != std::string::npos)
    label.erase(dot, label.find(' ', dot) - dot);
  return shorten(label, kLongestLabel);
}

// A frame is never smaller than a line of text, so one link among hundreds of hosts can be found.
Markup frame_findings(const LinkMatrices& links, std::size_t side) {
  const std::size_t extent = links.ends.size() * side;
  const std::size_t grown = kLineHeight - std::min(side, kLineHeight);
  std::string frames;
  for (const LinkFinding& finding : links.findings) {
    if (!finding.from && !finding.to) continue;
    frames +=
        rectangle(finding.to.value_or(0) * side, finding.from.value_or(0) * side,
                  (finding.to ? side : extent) + grown, (finding.from ? side : extent) + grown);
  }
  const double shift = -0.5 * static_cast<double>(grown + 1);
  return tag("path", {},
             {{"class", "frame"},
              {"d", frames},
              {"transform", concat("translate(", point(shift, shift), ')')}});
}

}  // namespace

Markup draw_heat_map(const LinkMatrices& links, const Matrix& matrix) {
  const std::optional<double> median = median_link(matrix);
  if (!median) return tag("p", concat(matrix.name, " was not measured on any link."));
  const std::size_t size = links.ends.size();
  const std::size_t side = size <= kMostWithFigures ? std::clamp<std::size_t>(400 / size, 44, 56)
                                                    : std::clamp<std::size_t>(900 / size, 2, 24);

  Markup senders;
  Markup receivers;
  std::size_t longest = 0;
  for (std::size_t i = 0; i < size; i += (kLineHeight + side - 1) / side) {
    const std::string label = axis_label(links.ends[i].label);
    longest = std::max(longest, std::min(label.size(), kLongestLabel));
    const Markup text = tag("title", links.ends[i].label) + label;
    senders += svg_text(-8, centre_of(i, side), "end", text);
    receivers += svg_text(8, centre_of(i, side), "start", text);
  }
  const double margin = 16 + 7.5 * static_cast<double>(longest);
  const double extent = margin + static_cast<double>(size * side) + 8;
  const Markup drawing =
      tag("g",
          senders + tag("g", receivers, {{"transform", "rotate(-90)"}}) +
              draw_cells(links, matrix, *median, side) + frame_findings(links, side),
          {{"transform", concat("translate(", point(margin, margin), ')')}});

  Markup legend;
  for (std::size_t shade = 0; shade < kShades.size(); ++shade) {
    legend += styled("span", concat("shade", shade), kShades[shade].meaning);
  }
  const std::string title = concat(matrix.name, " in ", matrix.unit);
  return tag(
      "figure",
      tag("figcaption", title) + styled("div", "scroll", svg(extent, extent, title, drawing)) +
          styled("p", "scale", concat("Against the median, ", figure(median), ": ") + legend));
}

}  // namespace gloo_rocm::bench::html
