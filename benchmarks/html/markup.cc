#include "benchmarks/html/markup.h"

#include <algorithm>
#include <string_view>

#include "benchmarks/report/wording.h"
#include "support/text.h"

namespace gloo_rocm::bench::html {

namespace {

// U+202A to U+202E and U+2066 to U+2069, with which a name could reverse the text after it.
bool ends_with_bidi_control(std::string_view text) {
  if (text.size() < 3 || text[text.size() - 3] != '\xe2') return false;
  const std::string_view last = text.substr(text.size() - 2);
  return (last >= "\x80\xaa" && last <= "\x80\xae") || (last >= "\x81\xa6" && last <= "\x81\xa9");
}

}  // namespace

Markup::Markup(const std::string& text) {
  for (const char byte : text) {
    switch (byte) {
      case '&': source_ += "&amp;"; break;
      case '<': source_ += "&lt;"; break;
      case '>': source_ += "&gt;"; break;
      case '"': source_ += "&quot;"; break;
      default: source_ += byte;
    }
    if (static_cast<unsigned char>(byte) < ' ') {
      // HTML forbids control characters, so Unicode's pictures of them take their place.
      source_.replace(source_.size() - 1, 1, concat("&#", 0x2400 + byte, ';'));
    } else if (ends_with_bidi_control(source_)) {
      source_.replace(source_.size() - 3, 3, "&#xfffd;");
    }
  }
}

Markup tag(const char* name, const Markup& content, Attributes attributes) {
  Markup element;
  element.source_ = concat('<', name);
  for (const auto& [key, value] : attributes) {
    element.source_ += concat(' ', key, "=\"", Markup(value).source_, '"');
  }
  element.source_ += concat('>', content.source_, "</", name, '>');
  return element;
}

Markup styled(const char* name, const std::string& style, const Markup& content) {
  return tag(name, content, {{"class", style}});
}

Markup table(const std::vector<Markup>& titles, const std::vector<std::vector<Markup>>& rows) {
  if (rows.empty()) return {};
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < titles.size(); ++i) {
    const auto has_content = [i](const auto& cells) { return !cells[i].empty(); };
    if (std::ranges::any_of(rows, has_content)) columns.push_back(i);
  }
  const auto line = [&columns](const char* name, const std::vector<Markup>& cells) {
    Markup content;
    for (const std::size_t i : columns) content += tag(name, cells[i]);
    return tag("tr", content);
  };
  Markup lines = line("th", titles);
  for (const auto& cells : rows) lines += line("td", cells);
  return styled("div", "scroll", tag("table", lines));
}

Markup svg(double width, double height, const std::string& description, const Markup& content) {
  return tag("svg", content,
             {{"viewBox", "0 0 " + point(width, height)},
              {"width", decimal(width, 0)},
              {"role", "img"},
              {"aria-label", description}});
}

Markup svg_text(double x, double y, const char* anchor, const Markup& text) {
  return tag("text", text, {{"x", decimal(x, 1)}, {"y", decimal(y, 1)}, {"text-anchor", anchor}});
}

std::string point(double x, double y) {
  return concat(decimal(x, 1), ' ', decimal(y, 1));
}

std::string figure(std::optional<double> value) {
  if (!value) return "";
  return significant(*value, 3);
}

std::string shorten(const std::string& text, std::size_t length) {
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if ((text[i] & 0xc0) != 0x80) starts.push_back(i);
  }
  if (starts.size() <= length) return text;
  return concat(text.substr(0, starts[(length - 1) / 2]), "…",
                text.substr(starts[starts.size() - length / 2]));
}

}  // namespace gloo_rocm::bench::html
