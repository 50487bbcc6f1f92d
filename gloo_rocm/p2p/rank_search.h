// Asks ranks, one after the other, whether they are still in the group, until one gives a wanted
// answer. The thread that drives an engine owns the search, and the event loop runs it.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

#include "gloo_rocm/group/connections.h"

namespace gloo_rocm {

class RankSearch {
 public:
  enum class Answer : std::uint8_t { present, leaving, gone, silent };

  /// A stalled call searches soon, and then at longer intervals.
  static constexpr std::chrono::milliseconds kBeforeFirst{100};
  static constexpr std::chrono::milliseconds kBetween{600};

  /// `ranks` is not empty. The engine's notifier is notified at the end.
  RankSearch(Connections& connections, std::vector<int> ranks,
             std::initializer_list<Answer> wanted);
  RankSearch(const RankSearch&) = delete;
  RankSearch& operator=(const RankSearch&) = delete;
  ~RankSearch();

  bool has_ended() const { return has_ended_; }

  /// The rank that has given a wanted answer, if one has so far.
  std::optional<int> found() const { return has_ended_ ? found_ : std::nullopt; }

 private:
  bool examine(Answer answer);

  EventLoop& loop_;
  const std::vector<int> ranks_;
  const std::vector<Answer> wanted_;
  std::size_t next_ = 0;
  std::optional<int> found_;
  std::atomic<bool> has_ended_ = false;
  std::optional<Rpc> rpc_;
};

}  // namespace gloo_rocm
