// HTML and SVG in which a string can only ever be text: tags come from tag() alone.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace gloo_rocm::bench::html {

using Attributes = std::initializer_list<std::pair<const char*, std::string>>;

class Markup {
 public:
  Markup() = default;

  /// Both escape `text`.
  Markup(const std::string& text);
  Markup(const char* text) : Markup(std::string(text)) {}

  Markup& operator+=(const Markup& more) {
    source_ += more.source_;
    return *this;
  }
  friend Markup operator+(Markup left, const Markup& right) { return std::move(left += right); }
  friend Markup tag(const char* name, const Markup& content, Attributes attributes);

  const std::string& source() const { return source_; }
  bool empty() const { return source_.empty(); }

 private:
  std::string source_;
};

Markup tag(const char* name, const Markup& content, Attributes attributes = {});

/// An element of the style sheet's class `style`.
Markup styled(const char* name, const std::string& style, const Markup& content);

/// A table that scrolls in a narrow window. A column without content is left out, and so is a table
/// without rows.
Markup table(const std::vector<Markup>& titles, const std::vector<std::vector<Markup>>& rows);

Markup svg(double width, double height, const std::string& description, const Markup& content);

/// SVG text whose `anchor` ("start", "middle" or "end") is at x, y.
Markup svg_text(double x, double y, const char* anchor, const Markup& text);

/// "x y", for paths and transforms.
std::string point(double x, double y);

/// Three significant digits, or all digits before the point. Empty without a value.
std::string figure(std::optional<double> value);

/// At most `length` characters of UTF-8, with an ellipsis in place of the middle of a longer text.
std::string shorten(const std::string& text, std::size_t length);

}  // namespace gloo_rocm::bench::html
