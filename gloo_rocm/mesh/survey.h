// Asking other ranks' service threads a question, a few at a time and without blocking. A rank
// answers whatever its own threads are doing, so one that does not is gone, stopped or cut off.
#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <optional>
#include <vector>

#include "gloo_rocm/group/rank_map.h"
#include "rendezvous/visit.h"

namespace gloo_rocm {

/// How a notice or a query begins, after the group and the sender.
enum class Topic : std::uint8_t {
  failure,   ///< A notice, with a Failure.
  death,     ///< A notice, with the rank in the job.
  decision,  ///< A notice, with the members that a shrink has agreed on.
  status,    ///< A query. The reply says whether the group is still there, and then has a Status.
  ballot,    ///< A query, with a path and a Motion. The reply is a Record.
};

struct Reply {
  enum class Kind : std::uint8_t { answered, refused, silent };

  int rank = 0;
  Kind kind = Kind::silent;
  WireReader body{{}};
};

class Survey {
 public:
  /// How long a rank has to answer.
  static constexpr std::chrono::milliseconds kPatience{400};

  Survey(const Directory& directory, WireWriter question)
      : directory_(directory), question_(std::move(question)) {}

  void ask(int rank) { unasked_.push_back(rank); }
  bool is_over() const { return unasked_.empty() && queries_.empty(); }

  /// The replies that have come since the last time. Throws Error if no query can be made.
  std::vector<Reply> advance();
  Deadline watch(std::vector<pollfd>& events) const;

  /// Blocks until all have come.
  std::vector<Reply> finish();

 private:
  struct Query {
    int rank;
    Greeting greeting;
    Visit visit;
    Deadline deadline;
    Descriptor socket{};
    MessageCollector reply{kLongestReply};
  };

  static constexpr std::size_t kLongestReply = 1 << 20;

  bool begin_next();
  static std::optional<Reply> hear(Query& query);

  const Directory& directory_;
  WireWriter question_;
  std::deque<int> unasked_;
  std::list<Query> queries_;
};

}  // namespace gloo_rocm
