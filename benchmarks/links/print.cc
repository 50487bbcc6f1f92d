#include "benchmarks/links/print.h"

#include <algorithm>
#include <iomanip>

#include "benchmarks/links/faults.h"
#include "benchmarks/report/wording.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

constexpr int kMostFigureColumns = 12;
constexpr int kMostMarkColumns = 64;
constexpr int kFigureWidth = 7;

// Host names tend to differ near one end or the other, so the middle is left out.
std::string shortened(const std::string& name) {
  constexpr std::size_t kEnd = 10;
  if (name.size() <= (2 * kEnd) + 2) return name;
  return concat(name.substr(0, kEnd), "..", name.substr(name.size() - kEnd));
}

class MatrixPrinter {
 public:
  MatrixPrinter(std::ostream& out, const LinkSurvey& survey) : out_(out), survey_(survey) {
    for (const Node& node : survey.nodes) {
      host_width_ = std::max(host_width_, static_cast<int>(shortened(node.host).size()));
    }
  }

  void print_figures(std::string_view title, double Link::* figure,
                     std::initializer_list<Fault> faults) {
    out_ << "\n# " << title << '\n';
    start_line("rank", "host");
    for (const Node& node : survey_.nodes) add_cell(concat(node.rank));
    end_line();
    for (int from = 0; from < links_.nodes(); ++from) {
      start_line(from);
      for (int to = 0; to < links_.nodes(); ++to) {
        if (from == to) {
          add_cell("-");
        } else {
          add_cell(significant(links_[{from, to}].*figure, 3), has_any({from, to}, faults));
        }
      }
      end_line();
    }
  }

  void print_marks() {
    const int group = (links_.nodes() + kMostMarkColumns - 1) / kMostMarkColumns;
    out_ << "\n# the medians of each rank's links, and a mark for its link to "
         << (group == 1 ? "each rank" : concat("each ", group, " ranks"))
         << ", in the rows' order\n"
         << "# . sound, W wrong data, S slow, L lossy, H high latency\n";
    start_line("rank", "host");
    out_ << " out GB/s  in GB/s       us  links\n";
    for (int from = 0; from < links_.nodes(); ++from) {
      start_line(from);
      const auto print_median = [&](bool sends, double Link::* figure) {
        const double median =
            median_of(figures_of(links_, links_.directions_of(from, sends), figure));
        out_ << ' ' << std::setw(8) << significant(median, 3);
      };
      print_median(true, &Link::bandwidth);
      print_median(false, &Link::bandwidth);
      print_median(true, &Link::latency);
      out_ << "  ";
      for (int first = 0; first < links_.nodes(); first += group) {
        out_ << mark_of(from, first, std::min(first + group, links_.nodes()));
      }
      end_line();
    }
  }

 private:
  bool has_any(Direction link, std::initializer_list<Fault> faults) const {
    return std::ranges::any_of(
        faults, [&](Fault fault) { return has_fault(links_, link, fault, baseline_); });
  }

  // The gravest fault of the links to the receivers from `first` to before `end`.
  char mark_of(int from, int first, int end) const {
    for (const Fault fault : kFaults) {
      for (int to = first; to < end; ++to) {
        if (to != from && has_any({from, to}, {fault})) return "WSLH"[static_cast<int>(fault)];
      }
    }
    return first == from && end == first + 1 ? '-' : '.';
  }

  void start_line(std::string_view rank, std::string_view host) {
    out_ << std::setw(5) << rank << ' ' << std::left << std::setw(host_width_) << host
         << std::right;
  }

  void start_line(int node) {
    start_line(concat(survey_.nodes[node].rank), shortened(printable(survey_.nodes[node].host)));
  }

  // The place for a mark is written with the next cell, so that no line ends in a blank.
  void add_cell(std::string_view text, bool is_marked = false) {
    out_ << (follows_mark_ ? " " : "  ") << std::setw(kFigureWidth - 1) << text
         << (is_marked ? "*" : "");
    follows_mark_ = is_marked;
  }

  void end_line() {
    out_ << '\n';
    follows_mark_ = false;
  }

  std::ostream& out_;
  const LinkSurvey& survey_;
  const LinkMatrix& links_ = survey_.links;
  Baseline baseline_ = baseline_of(links_);
  int host_width_ = 4;
  bool follows_mark_ = false;
};

}  // namespace

void print_matrices(std::ostream& out, const LinkSurvey& survey) {
  MatrixPrinter printer(out, survey);
  if (survey.links.nodes() > kMostFigureColumns) return printer.print_marks();
  printer.print_figures("GB/s from the row's rank to the column's; * is part of a finding",
                        &Link::bandwidth, {Fault::wrong_data, Fault::slow, Fault::lossy});
  printer.print_figures("microseconds for half a round trip that the row's rank starts",
                        &Link::latency, {Fault::high_latency});
}

void print_findings(std::ostream& out, const LinkSurvey& survey,
                    std::span<const Finding> findings) {
  constexpr std::size_t kMostShown = 50;
  out << '\n';
  if (findings.empty()) out << describe_health(survey) << '\n';
  for (const Finding& finding : findings.first(std::min(findings.size(), kMostShown))) {
    out << finding.text << '\n';
  }
  if (findings.size() > kMostShown) {
    out << "and " << findings.size() - kMostShown << " more, which --json lists\n";
  }
}

}  // namespace gloo_rocm::bench
