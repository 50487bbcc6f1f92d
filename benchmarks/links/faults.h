// Which links look faulty, and how measuring them again confirms or clears them. docs/links.md
// explains the thresholds.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "benchmarks/links/matrix.h"
#include "benchmarks/links/schedule.h"

namespace gloo_rocm::bench {

/// The share of lost segments from which a link is lossy.
inline constexpr double kLossy = 0.001;

/// A link is slow if it is slower than the median by more than this factor.
inline constexpr double kSlowFactor = 2;

/// How many measurements must all show a fault.
inline constexpr int kMeasurements = 4;

enum class Fault : std::uint8_t { wrong_data, slow, lossy, high_latency };

/// The gravest comes first.
inline constexpr std::array kFaults{Fault::wrong_data, Fault::slow, Fault::lossy,
                                    Fault::high_latency};

/// `values` must not be empty.
double median_of(std::vector<double> values);

/// A figure of some links.
std::vector<double> figures_of(const LinkMatrix& links, const std::vector<Direction>& directions,
                               double Link::* figure);

/// What a sound link achieves.
struct Baseline {
  double bandwidth = 0;
  double latency = 0;
};

/// The medians of the links that are not far worse than the best quarter. Among three hosts, one
/// slow host has four of the six links, so the median of all links would be a slow link's.
Baseline baseline_of(const LinkMatrix& links);

/// Whether the measurements so far show the fault.
bool shows_fault(const LinkMatrix& links, Direction link, Fault fault, const Baseline& baseline);

/// Whether enough measurements show it, including the last pass.
bool has_fault(const LinkMatrix& links, Direction link, Fault fault, const Baseline& baseline);

/// What to measure again.
struct Suspects {
  /// Pairs with a link that shows a fault.
  std::set<NodePair> pairs;

  /// A sound link that is measured with them. If it has become as slow as a suspect, the cause is a
  /// load on the whole cluster that began after the first measurements.
  std::optional<Direction> control;
};

/// Adds further measurements to `links`, until each suspect is confirmed or cleared. `measure`
/// returns new figures of at least the suspects and their control.
void confirm_suspects(LinkMatrix& links, const std::function<LinkMatrix(const Suspects&)>& measure);

}  // namespace gloo_rocm::bench
