#include "benchmarks/links/tournament.h"

#include <algorithm>
#include <array>

#include "benchmarks/check/pattern.h"
#include "benchmarks/links/faults.h"
#include "benchmarks/links/pair.h"
#include "benchmarks/links/schedule.h"
#include "benchmarks/report/wording.h"
#include "support/text.h"

namespace gloo_rocm::bench {

namespace {

// What a node has learnt in a round: the link to its partner, and the wrong bytes from it. No
// figure is negative, so a maximum with the other ranks' zeros gathers them.
using RoundFigures = std::array<double, 6>;

RoundFigures encode(const Link& sent, std::uint64_t wrong_received) {
  return {sent.bandwidth,
          sent.latency,
          sent.loss ? 1.0 : 0.0,
          sent.loss.value_or(0),
          static_cast<double>(sent.losses_at_low_rate),
          static_cast<double>(wrong_received)};
}

Link decode(const RoundFigures& sender, const RoundFigures& receiver) {
  return {.bandwidth = sender[0],
          .latency = sender[1],
          .loss = sender[2] > 0 ? std::optional(sender[3]) : std::nullopt,
          .losses_at_low_rate = static_cast<int>(sender[4]),
          .wrong_bytes = static_cast<std::uint64_t>(receiver.back()),
          .measurements = 1};
}

class Tournament {
 public:
  Tournament(const LinkSurvey& survey, Backend& backend, const Arguments& arguments,
             const Memory& memory, Progress& progress)
      : nodes_(survey.nodes),
        backend_(backend),
        progress_(progress),
        checks_(arguments.length.check),
        pairing_(backend.make_pairing(arguments.options)),
        end_{*pairing_, memory, arguments.sizes.front(), arguments.length.time,
             survey.is_between_hosts} {
    const auto own = std::ranges::find(nodes_, backend.rank(), &Node::rank);
    if (own == nodes_.end()) return;
    node_ = static_cast<int>(own - nodes_.begin());
    memory.fill(message_buffers(memory, end_.largest_message).front(), data_of(*node_));
  }

  LinkMatrix measure(const std::string& title, const std::vector<Round>& rounds) {
    LinkMatrix links(static_cast<int>(nodes_.size()));
    progress_.start_pass(title, static_cast<int>(rounds.size()));
    for (const Round& round : rounds) {
      const std::vector<RoundFigures> figures = gather(run_round(partner_in(round)));
      for (const auto& [low, high] : round) {
        links[{low, high}] = decode(figures[low], figures[high]);
        links[{high, low}] = decode(figures[high], figures[low]);
      }
      progress_.end_round();
    }
    return links;
  }

 private:
  std::optional<int> partner_in(const Round& round) const {
    for (const auto& [low, high] : round) {
      if (node_ == low) return high;
      if (node_ == high) return low;
    }
    return std::nullopt;
  }

  // Ranks that are threads may share a GPU, so buffers are filled and read, and pairs are made and
  // destroyed, only while no rank has a message under way. That also keeps this work from taking
  // cores and memory bandwidth from a pair that is being timed.
  RoundFigures run_round(std::optional<int> partner) {
    const Memory& memory = end_.memory;
    if (partner && checks_) {
      // A byte that does not arrive must not be right by chance.
      memory.fill(message_buffers(memory, end_.largest_message).back(),
                  inverted(data_of(*partner)));
    }
    pairing_->join(partner ? std::optional(nodes_[*partner].rank) : std::nullopt);
    backend_.barrier();
    const auto [link, arrived] = partner ? exchange(*partner) : std::pair<Link, std::uint64_t>();
    // Each direction takes at most about 12 times `time`, unless a single step is slower than that.
    pairing_->wait_for_all(25 * end_.time);
    pairing_->leave();
    if (!partner || !checks_) return encode(link, 0);
    return encode(link,
                  memory.count_wrong(message_buffers(memory, arrived).back(), data_of(*partner)));
  }

  // The link to the partner, and how many bytes of the partner's are in the buffer.
  std::pair<Link, std::uint64_t> exchange(int partner) const try {
    if (*node_ < partner) {
      const Link link = measure_link(end_);
      return {link, serve_link(end_)};
    }
    const std::uint64_t arrived = serve_link(end_);
    return {measure_link(end_), arrived};
  } catch (const InvalidArgument&) {
    throw;
  } catch (const Error& error) {
    const auto name = [this](int node) {
      return describe_rank(nodes_[node].rank, nodes_[node].host);
    };
    const auto [low, high] = std::minmax(*node_, partner);
    const std::string reason = concat("cannot measure between ", name(low), " and ", name(high),
                                      ", which are ranks 0 and 1 of their pair: ", error.what());
    pairing_->abort(reason);
    throw Error(reason);
  }

  std::vector<RoundFigures> gather(const RoundFigures& own) const {
    std::vector<double> values(nodes_.size() * own.size());
    if (node_) std::ranges::copy(own, &values[*node_ * own.size()]);
    backend_.allreduce_max(values);
    std::vector<RoundFigures> figures(nodes_.size());
    for (std::size_t node = 0; node < figures.size(); ++node) {
      std::copy_n(&values[node * own.size()], own.size(), figures[node].begin());
    }
    return figures;
  }

  Pattern data_of(int node) const {
    const Workload work{.collective = Collective::one_way, .type = DataType::uint8};
    const Buffer buffer = message_buffers(end_.memory, end_.largest_message).front();
    return checked_input(work, Guarantee::ordered, {buffer, node});
  }

  const std::vector<Node>& nodes_;
  Backend& backend_;
  Progress& progress_;
  bool checks_;
  std::unique_ptr<Pairing> pairing_;
  PairEnd end_;
  std::optional<int> node_;
};

}  // namespace

void measure_links(LinkSurvey& survey, Backend& backend, const Arguments& arguments,
                   const Memory& memory, Progress& progress) {
  const int nodes = survey.links.nodes();
  Tournament tournament(survey, backend, arguments, memory, progress);
  survey.links =
      tournament.measure(concat("measuring ", nodes * (nodes - 1), " links"), schedule_all(nodes));
  confirm_suspects(survey.links, [&](const Suspects& suspects) {
    std::set<NodePair> pairs = suspects.pairs;
    if (suspects.control) pairs.emplace(std::minmax(suspects.control->from, suspects.control->to));
    const std::string title =
        concat("measuring ", counted(std::ssize(suspects.pairs), "suspect pair"), " again");
    return tournament.measure(title, schedule_only(nodes, pairs));
  });
}

}  // namespace gloo_rocm::bench
