// Writes one rank's calls to a file in Chrome's trace event format, which Perfetto reads too.
#pragma once

#include <sys/resource.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "support/clock.h"
#include "support/descriptor.h"

namespace gloo_rocm {

/// Nothing is buffered, so a process that is killed loses nothing that it has recorded.
/// Thread-safe.
class Trace {
 public:
  /// Makes the directory `path` if need be. The rank's file appears there with the first record.
  /// Throws InvalidArgument, naming `setting_name`, if no file can be written there.
  static std::shared_ptr<Trace> open(const std::string& setting_name, const std::string& path,
                                     int job_rank);

  /// Another trace in the same directory.
  std::shared_ptr<Trace> for_rank(int job_rank) const;

  Trace(const std::string& directory, int job_rank);

  /// Adds a span to the row `track`. Spans in a row may overlap only if they have `may_overlap`.
  /// Viewers sum up, colour and group by `name`, so what differs from call to call belongs in
  /// `details`.
  ///
  /// A write that fails ends the trace with a warning in the log. A forked child records nothing.
  void record(std::string_view track, std::string_view name, std::string_view details,
              RealClock::time_point start, RealClock::time_point end, bool may_overlap) noexcept;

 private:
  void create_file();
  void append(std::string text);
  std::int64_t microseconds(RealClock::time_point time) const;

  const unsigned generation_ = ForkLock::generation();
  const int rank_;
  const std::string stem_;
  const std::chrono::nanoseconds clock_epoch_;  // The time of day at which RealClock read zero.

  std::mutex mutex_;
  std::string path_;
  Descriptor file_;
  rlim_t size_ = 0;  // Without the closing bracket.
  rlim_t size_limit_ = RLIM_INFINITY;
  std::set<std::size_t> named_rows_;
  bool has_ended_ = false;
};

}  // namespace gloo_rocm
