#include "benchmarks/links/faults.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>

namespace gloo_rocm::bench {

namespace {

constexpr double kBeyondNoise = 8;

bool is_slow(double bandwidth, double usual) {
  return bandwidth * kSlowFactor < usual;
}

// Further switches multiply a short latency, and so does a thread that has to be woken.
bool is_late(double latency, double usual) {
  constexpr double kFactor = 4;
  constexpr double kMarginMicroseconds = 100;
  return latency > kFactor * usual && latency > usual + kMarginMicroseconds;
}

// One dip of the control link must not clear a link that is far too slow.
bool is_too_slow(const Link& link, double usual) {
  const int to_clear = link.bandwidth * kBeyondNoise < usual ? kMeasurements - 1 : 1;
  return is_slow(link.bandwidth, usual) && link.times_as_fast_as_control < to_clear;
}

template <class Better>
double best_quartile(std::vector<double> values, Better is_better) {
  std::ranges::sort(values, is_better);
  return values[values.size() / 4];
}

double median_of_sound(std::vector<double> values, double reference,
                       bool (*is_faulty)(double, double)) {
  std::erase_if(values, [&](double value) { return is_faulty(value, reference); });
  return median_of(values);
}

// If half of the hosts are slow, even the best quarter of the links has slow ones.
double reference_bandwidth(const LinkMatrix& links, const std::vector<double>& bandwidths) {
  double best_pair = 0;
  for (const Direction link : links.directions())
    best_pair =
        std::max(best_pair, std::min(links[link].bandwidth, links[link.reversed()].bandwidth));
  const double quartile = best_quartile(bandwidths, std::greater{});
  return best_pair > kBeyondNoise * quartile ? best_pair : quartile;
}

bool shows_any_fault(const LinkMatrix& links, Direction link, const Baseline& baseline) {
  return std::ranges::any_of(std::array{Fault::slow, Fault::lossy, Fault::high_latency},
                             [&](Fault each) { return shows_fault(links, link, each, baseline); });
}

// The most typical link. A fault in the other direction holds up its confirmations, so a pair
// without any fault is better.
std::optional<Direction> choose_control(const LinkMatrix& links, const Baseline& baseline) {
  std::vector<Direction> sound = links.directions();
  std::erase_if(sound, [&](Direction link) { return shows_any_fault(links, link, baseline); });
  if (sound.empty()) return std::nullopt;
  return std::ranges::min(sound, {}, [&](Direction link) {
    return std::pair(shows_any_fault(links, link.reversed(), baseline),
                     std::abs(links[link].bandwidth - baseline.bandwidth));
  });
}

void add_measurement(Link& link, const Link& again) {
  link.bandwidth = std::max(link.bandwidth, again.bandwidth);
  link.latency = std::min(link.latency, again.latency);
  if (again.loss) link.loss = std::min(link.loss.value_or(0), *again.loss);
  link.losses_at_low_rate += again.losses_at_low_rate;
  ++link.measurements;
}

bool is_confirmed(const Link& link) {
  return link.was_in_last_pass && link.measurements >= kMeasurements;
}

Suspects suspects_of(const LinkMatrix& links, bool takes_new_suspects) {
  const Baseline baseline = baseline_of(links);
  Suspects suspects{.pairs = {}, .control = choose_control(links, baseline)};
  for (const Direction link : links.directions()) {
    if ((takes_new_suspects || is_confirmed(links[link])) && shows_any_fault(links, link, baseline))
      suspects.pairs.emplace(std::minmax(link.from, link.to));
  }
  return suspects;
}

void add_measurements(LinkMatrix& links, const Suspects& suspects, const LinkMatrix& again) {
  const Baseline baseline = baseline_of(links);
  for (const Direction direction : links.directions()) {
    Link& link = links[direction];
    const Link& now = again[direction];
    link.wrong_bytes += now.wrong_bytes;
    link.was_in_last_pass = suspects.pairs.contains(std::minmax(direction.from, direction.to));
    if (!link.was_in_last_pass) continue;
    // Only what was suspected is cleared, since the baseline may yet rise above any other figure.
    if (suspects.control) {
      const Link& control = again[*suspects.control];
      if (is_slow(link.bandwidth, baseline.bandwidth) && !is_slow(now.bandwidth, control.bandwidth))
        ++link.times_as_fast_as_control;
      link.is_latency_cleared |=
          is_late(link.latency, baseline.latency) && !is_late(now.latency, control.latency);
    }
    add_measurement(link, now);
  }
}

}  // namespace

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

std::vector<double> figures_of(const LinkMatrix& links, const std::vector<Direction>& directions,
                               double Link::* figure) {
  std::vector<double> values;
  values.reserve(directions.size());
  for (const Direction link : directions) values.push_back(links[link].*figure);
  return values;
}

Baseline baseline_of(const LinkMatrix& links) {
  const std::vector<Direction> all = links.directions();
  const std::vector<double> bandwidths = figures_of(links, all, &Link::bandwidth);
  const std::vector<double> latencies = figures_of(links, all, &Link::latency);
  return {median_of_sound(bandwidths, reference_bandwidth(links, bandwidths), is_slow),
          median_of_sound(latencies, best_quartile(latencies, std::less{}), is_late)};
}

bool shows_fault(const LinkMatrix& links, Direction link, Fault fault, const Baseline& baseline) {
  const Link& own = links[link];
  const bool lacks_speed = is_too_slow(own, baseline.bandwidth);
  // Loss slows a link down, and a rate limiter causes loss. The low rate tells cause from effect.
  const bool is_lossy =
      own.loss >= kLossy && (!lacks_speed || 2 * own.losses_at_low_rate >= own.measurements);
  const auto has_high_latency = [&baseline](const Link& each) {
    return !each.is_latency_cleared && is_late(each.latency, baseline.latency);
  };
  switch (fault) {
    case Fault::wrong_data: return own.wrong_bytes > 0;
    case Fault::slow: return lacks_speed && !is_lossy;
    case Fault::lossy: return is_lossy;
    // A round trip takes both directions, from whichever end it starts.
    case Fault::high_latency:
      return has_high_latency(own) && has_high_latency(links[link.reversed()]);
  }
  return false;
}

bool has_fault(const LinkMatrix& links, Direction link, Fault fault, const Baseline& baseline) {
  return shows_fault(links, link, fault, baseline) &&
         (fault == Fault::wrong_data || is_confirmed(links[link]));
}

// Pairs that run at once can slow each other, and better figures can make new suspects. So the
// suspects are confirmed only by a pass that has had no others, and has cleared none. On a noisy
// cluster new suspects keep coming, so the last passes leave them out.
void confirm_suspects(LinkMatrix& links,
                      const std::function<LinkMatrix(const Suspects&)>& measure) {
  const auto is_measured_enough = [&links](const NodePair& pair) {
    return is_confirmed(links[{pair.first, pair.second}]);
  };
  std::set<NodePair> last_pass;
  for (int pass = 1; pass < 3 * kMeasurements; ++pass) {
    const Suspects suspects = suspects_of(links, pass < 2 * kMeasurements);
    if (suspects.pairs.empty()) return;
    if (suspects.pairs == last_pass && std::ranges::all_of(last_pass, is_measured_enough)) return;
    add_measurements(links, suspects, measure(suspects));
    last_pass = suspects.pairs;
  }
}

}  // namespace gloo_rocm::bench
