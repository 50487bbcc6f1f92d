#include "benchmarks/links/findings.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "benchmarks/links/faults.h"
#include "benchmarks/report/wording.h"
#include "support/parse.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

using Directions = std::vector<Direction>;

// The findings of one kind of fault. Each faulty link is part of one finding.
class FaultFindings {
 public:
  FaultFindings(const LinkSurvey& survey, Fault fault, std::vector<Finding>& findings)
      : survey_(survey), links_(survey.links), fault_(fault), findings_(findings) {
    for (const Direction link : links_.directions()) {
      if (has_fault(links_, link, fault, baseline_)) states_[link] = State::unexplained;
    }
  }

  void add_all() {
    const Directions all = links_.directions();
    if (links_.nodes() > 2 && having(State::unexplained, all).size() == all.size()) {
      return add(false, concat("all ", all.size(), " links, ", describe(all)), {});
    }
    add_hosts();
    for (const Direction link : all) {
      if (states_[link] == State::unexplained) add_link(link);
    }
  }

 private:
  enum class State : std::uint8_t { sound, unexplained, explained };

  Directions having(State state, Directions directions) const {
    std::erase_if(directions, [&](Direction link) { return states_[link] != state; });
    return directions;
  }

  Directions faulty_links_of(int node, bool sends) const {
    Directions own = links_.directions_of(node, sends);
    std::erase_if(own, [&](Direction link) { return states_[link] == State::sound; });
    return own;
  }

  // A node is blamed for what it sends or receives if three quarters of those links are faulty.
  // The nodes with the most faulty links come first, so that their peers are not blamed for them.
  void add_hosts() {
    struct Side {
      int node;
      bool sends;
      std::int64_t faulty;
    };
    std::vector<Side> sides;
    for (const bool sends : {true, false}) {
      for (int node = 0; node < links_.nodes(); ++node) {
        const std::int64_t faulty = std::ssize(faulty_links_of(node, sends));
        if (4 * faulty >= 3 * (links_.nodes() - 1)) sides.push_back({node, sends, faulty});
      }
    }
    std::ranges::sort(sides, {}, [](const Side& side) {
      return std::tuple(-side.faulty, !side.sends, side.node);
    });

    std::vector<std::array<bool, 2>> is_blamed(links_.nodes());
    for (const auto& [node, sends, faulty] : sides) {
      const Directions own = having(State::unexplained, links_.directions_of(node, sends));
      if (own.size() < 2) continue;
      for (const Direction link : own) states_[link] = State::explained;
      is_blamed[node][sends ? 0 : 1] = true;
    }
    for (int node = 0; const auto& [sends, receives] : is_blamed) {
      if (sends || receives) add_host(node, sends, receives);
      ++node;
    }
  }

  void add_host(int node, bool sends, bool receives) {
    Directions own = sends ? faulty_links_of(node, true) : Directions{};
    if (receives) std::ranges::copy(faulty_links_of(node, false), std::back_inserter(own));
    const std::int64_t all = (sends && receives ? 2 : 1) * (links_.nodes() - 1);
    const char* role = !receives ? "sending" : sends ? "sending and receiving" : "receiving";
    const std::string share = std::ssize(own) == all ? "all " : concat(own.size(), " of ");
    const int rank = survey_.nodes[node].rank;
    add(true, concat(name(node), ", ", role, " on ", share, all, " links, ", describe(own)),
        {.from = sends ? std::optional(rank) : std::nullopt,
         .to = receives ? std::optional(rank) : std::nullopt,
         .is_both_ways = sends && receives});
  }

  void add_link(Direction link) {
    Directions own{link};
    const bool is_both_ways = states_[link.reversed()] == State::unexplained;
    if (is_both_ways) own.push_back(link.reversed());
    for (const Direction each : own) states_[each] = State::explained;
    std::string text = concat(name(link.from), " to ", name(link.to),
                              is_both_ways ? " and back, " : ", ", describe(own));
    if (links_.nodes() == 2) {
      text += concat("; with two ", noun(),
                     "s, a fault of the link cannot be told from a fault of a ", noun());
    }
    add(false, text,
        {.from = survey_.nodes[link.from].rank,
         .to = survey_.nodes[link.to].rank,
         .is_both_ways = is_both_ways});
  }

  void add(bool is_of_host, const std::string& text, Finding finding) {
    std::string title;
    if (fault_ == Fault::slow || fault_ == Fault::lossy) {
      const char* adjective = fault_ == Fault::slow ? "slow" : "lossy";
      finding.kind = concat(adjective, is_of_host ? "_host" : "_link");
      title = concat(adjective, ' ', is_of_host ? noun() : "link");
    } else {
      finding.kind = fault_ == Fault::wrong_data ? "wrong_data" : "high_latency";
      title = join(split(finding.kind, "_"), " ");
    }
    finding.text = concat(title, ": ", text);
    findings_.push_back(std::move(finding));
  }

  // The figures that show the fault. Several links are described by their median.
  std::string describe(const Directions& directions) const {
    const auto against = [&](double Link::* figure, const char* unit, double usual) {
      return concat(significant(median_of(figures_of(links_, directions, figure)), 2), unit,
                    " against a median of ", significant(usual, 2));
    };
    std::vector<double> losses;
    std::int64_t wrong = 0;
    for (const Direction link : directions) {
      losses.push_back(links_[link].loss.value_or(0));
      wrong += static_cast<std::int64_t>(links_[link].wrong_bytes);
    }
    const std::string speed = against(&Link::bandwidth, " GB/s", baseline_.bandwidth);
    switch (fault_) {
      case Fault::wrong_data: return counted(wrong, "wrong byte");
      case Fault::slow: return speed;
      case Fault::lossy:
        return concat(significant(100 * median_of(losses), 2), "% of TCP segments lost, at ",
                      speed);
      case Fault::high_latency: return against(&Link::latency, " us", baseline_.latency);
    }
    return {};
  }

  std::string name(int node) const {
    return describe_rank(survey_.nodes[node].rank, survey_.nodes[node].host);
  }

  const char* noun() const { return survey_.is_between_hosts ? "host" : "rank"; }

  const LinkSurvey& survey_;
  const LinkMatrix& links_;
  Fault fault_;
  std::vector<Finding>& findings_;
  Baseline baseline_ = baseline_of(links_);
  Matrix<State> states_{links_.nodes()};
};

}  // namespace

std::vector<Finding> findings_of(const LinkSurvey& survey) {
  std::vector<Finding> findings;
  for (const Fault fault : kFaults) {
    FaultFindings(survey, fault, findings).add_all();
  }
  return findings;
}

std::string describe_health(const LinkSurvey& survey) {
  const LinkMatrix& links = survey.links;
  const std::vector<Direction> all = links.directions();
  const auto [slowest, fastest] = std::ranges::minmax(figures_of(links, all, &Link::bandwidth));
  const auto [least, most] = std::ranges::minmax(figures_of(links, all, &Link::latency));
  const double usual = baseline_of(links).bandwidth;
  const bool is_even = slowest * kSlowFactor >= usual && fastest <= usual * kSlowFactor;
  return concat(
      "no finding: ",
      is_even ? concat("all ", all.size(), " links are even, at ")
              : "the links are uneven, but none stays far below the median, at ",
      significant(slowest, 2), " to ", significant(fastest, 2), " GB/s and ", significant(least, 2),
      " to ", significant(most, 2), " us",
      links.nodes() == 2 ? "; a fault that slows both directions alike would not show" : "");
}

}  // namespace gloo_rocm::bench
