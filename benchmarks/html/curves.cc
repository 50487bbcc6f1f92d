#include "benchmarks/html/curves.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "benchmarks/cli/values.h"
#include "support/text.h"

namespace gloo_rocm::bench::html {

namespace {

constexpr double kPlotLeft = 58;
constexpr double kPlotRight = 450;
constexpr double kPlotTop = 12;
constexpr double kPlotBottom = 252;

// Maps the logarithms from `low` to `high` to pixels. A single value lies in the middle.
struct Axis {
  double low;
  double high;
  double first_pixel;
  double last_pixel;

  double pixel(double logarithm) const {
    return std::lerp(first_pixel, last_pixel, high > low ? (logarithm - low) / (high - low) : 0.5);
  }
};

// Runs differ in the marker's shape as well as in colour, for readers who confuse the colours.
Markup marker(std::size_t run, double x, double y, const std::string& tooltip) {
  constexpr std::array kShapes{"m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0", "m-3-3h6v6h-6z",
                               "m0-4.5l4 7.5h-8z", "m0-4.5l4.5 4.5l-4.5 4.5l-4.5-4.5z",
                               "m0 4.5l4-7.5h-8z"};
  return tag("path", tag("title", tooltip),
             {{"d", concat('M', point(x, y), kShapes[(run - 1) % kShapes.size()])}});
}

Markup curve(std::size_t run, const std::string& points, const Markup& markers) {
  return styled("g", concat("curve run", (run - 1) % 6),
                tag("polyline", {}, {{"points", points}}) + markers);
}

Markup grid_line(double x1, double y1, double x2, double y2) {
  return tag("path", {},
             {{"class", "grid"}, {"d", concat('M', point(x1, y1), 'L', point(x2, y2))}});
}

// A range of few decades also gets ticks at 2 and 5, and a range of many skips decades.
Markup value_ticks(const Axis& axis) {
  Markup ticks;
  const int step = 1 + static_cast<int>(axis.high - axis.low) / 9;
  for (int decade = static_cast<int>(std::floor(axis.low)); decade <= axis.high; decade += step) {
    for (const int digit : {1, 2, 5}) {
      const double logarithm = decade + std::log10(digit);
      if (logarithm < axis.low || logarithm > axis.high) continue;
      if (digit > 1 && axis.high - axis.low > 3) continue;
      const std::string zeros(std::abs(decade), '0');
      const std::string label = std::abs(decade) > 5 ? concat(digit, 'e', decade)
                                : decade < 0         ? concat("0.", zeros.substr(1), digit)
                                                     : concat(digit, zeros);
      const double y = axis.pixel(logarithm);
      ticks += grid_line(kPlotLeft, y, kPlotRight, y) + svg_text(kPlotLeft - 6, y, "end", label);
    }
  }
  return ticks;
}

// Zero has no logarithm. So a value of zero is left out, and 0 B lies left of the smallest size.
Markup chart(const Series& series, const std::string& quantity, const char* unit,
             double (*value_of)(const Result&)) {
  std::set<std::uint64_t> sizes;
  std::set<double> values;
  for (const auto& [run, results] : series) {
    for (const Result* result : results) {
      sizes.insert(result->bytes);
      if (value_of(*result) > 0) values.insert(std::log10(value_of(*result)));
    }
  }
  if (values.empty()) return {};
  const auto smallest = sizes.upper_bound(0);
  const double place_of_zero = smallest == sizes.end() ? 0 : std::log2(*smallest) - 3;
  const auto place = [&](std::uint64_t bytes) { return bytes ? std::log2(bytes) : place_of_zero; };
  const Axis across{place(*sizes.begin()), place(*sizes.rbegin()), kPlotLeft + 10, kPlotRight - 10};
  // At least a decade, so that small differences look small.
  const double margin = std::max(0.15, (1 - (*values.rbegin() - *values.begin())) / 2);
  const Axis up{*values.begin() - margin, *values.rbegin() + margin, kPlotBottom, kPlotTop};

  Markup drawing = value_ticks(up);
  double free_from = 0;
  for (const std::uint64_t bytes : sizes) {
    const double x = across.pixel(place(bytes));
    const std::string label = format_size(bytes);
    const double half_width = std::max(24.0, 4.0 * static_cast<double>(label.size()));
    if (x - half_width < free_from) continue;
    free_from = x + half_width;
    drawing +=
        grid_line(x, kPlotTop, x, kPlotBottom) + svg_text(x, kPlotBottom + 14, "middle", label);
  }
  for (auto [run, results] : series) {
    std::ranges::sort(results, {}, &Result::bytes);
    std::string points;
    Markup markers;
    for (const Result* result : results) {
      const double value = value_of(*result);
      if (value == 0) continue;
      const double x = across.pixel(place(result->bytes));
      const double y = up.pixel(std::log10(value));
      points += point(x, y) + " ";
      markers += marker(run, x, y,
                        concat("Run ", run, ", ", format_size(result->bytes), ": ", figure(value),
                               ' ', unit, " (", result->algorithm, ')'));
    }
    drawing += curve(run, points, markers);
  }
  const std::string title = concat(quantity, " in ", unit);
  return styled("figure", "chart",
                tag("figcaption", title) + svg(kPlotRight + 30, kPlotBottom + 26, title, drawing));
}

}  // namespace

Markup draw_curves(const Series& series) {
  const Result& any = *series.begin()->second.front();
  return styled("div", "columns",
                chart(series, any.has_root ? "Mean time" : "Median time", "µs",
                      [](const Result& result) { return result.time(); }) +
                    chart(series, "Bus bandwidth", "GB/s",
                          [](const Result& result) { return result.bus_bandwidth.value_or(0); }));
}

Markup legend_of(std::size_t run) {
  const std::string name = concat("Run ", run);
  return svg(34, 12, "", curve(run, "0 6 30 6", marker(run, 15, 6, name))) + name;
}

}  // namespace gloo_rocm::bench::html
