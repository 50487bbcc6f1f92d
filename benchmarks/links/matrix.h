// What is known of each link. A link is one direction between two nodes, and a node is a rank that
// takes part, numbered from 0.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gloo_rocm::bench {

struct Node {
  int rank = 0;
  std::string host;
};

/// After several measurements, a link has the best of each figure.
struct Link {
  double bandwidth = 0;  ///< Gigabytes (10^9) per second.
  double latency = 0;    ///< Half a round trip from the sender, in microseconds.

  /// The share of TCP segments that were lost at full speed. Unset if they were not counted.
  std::optional<double> loss{};

  /// The measurements in which a segment was lost even at a low rate.
  int losses_at_low_rate = 0;

  std::uint64_t wrong_bytes = 0;
  int measurements = 0;
  bool was_in_last_pass = false;

  /// How often a repeated measurement found the bandwidth normal beside the control link's, and
  /// whether any found the latency so.
  int times_as_fast_as_control = 0;
  bool is_latency_cleared = false;
};

struct Direction {
  int from = 0;
  int to = 0;

  Direction reversed() const { return {to, from}; }
};

/// A value for each sender and receiver.
template <class T>
class Matrix {
 public:
  explicit Matrix(int nodes) : nodes_(nodes), cells_(static_cast<std::size_t>(nodes) * nodes) {}

  int nodes() const { return nodes_; }

  T& operator[](Direction link) { return cells_[index_of(link)]; }
  const T& operator[](Direction link) const { return cells_[index_of(link)]; }

  /// All but the diagonal, by sender and then by receiver.
  std::vector<Direction> directions() const {
    std::vector<Direction> all;
    for (int from = 0; from < nodes_; ++from) {
      for (int to = 0; to < nodes_; ++to) {
        if (from != to) all.push_back({from, to});
      }
    }
    return all;
  }

  /// The links on which `node` sends, or else those on which it receives.
  std::vector<Direction> directions_of(int node, bool sends) const {
    std::vector<Direction> own;
    for (int other = 0; other < nodes_; ++other) {
      if (other != node) own.push_back(sends ? Direction{node, other} : Direction{other, node});
    }
    return own;
  }

 private:
  std::size_t index_of(Direction link) const {
    return (static_cast<std::size_t>(link.from) * nodes_) + link.to;
  }

  int nodes_;
  std::vector<T> cells_;
};

using LinkMatrix = Matrix<Link>;

}  // namespace gloo_rocm::bench
